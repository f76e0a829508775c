#include "instrument/ptx/contraction.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "instrument/ptx/branches.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr int kMaxCopies = 8;
constexpr char kMightRoundOtherwise[] =
    "a recompiled kernel might round its shared products otherwise";

bool IsContractible(const Statement& statement) {
  const absl::string_view type = statement.type();
  return (absl::StartsWith(type, "f") || absl::StartsWith(type, "bf")) &&
         statement.operands.size() == 3 && !statement.Has("rn") && !statement.Has("rz") &&
         !statement.Has("rm") && !statement.Has("rp");
}

// Also within what PTX takes for one block, since ptxas expands these into branches first.
bool SplitsBlock(const Statement& statement) {
  const bool is_subroutine = statement.Is("div") || statement.Is("sqrt") || statement.Is("rcp");
  return statement.guard != kNoReg || statement.Is("call") ||
         (is_subroutine && statement.Has("rn"));
}

class Pinner {
 public:
  Pinner(Function& function, const Symbols& symbols, Module& module)
      : function_(function),
        body_(function.body),
        module_(module),
        values_(function, symbols),
        readers_(function.registers.size()),
        places_(body_.size()) {
    Place place;
    size_t predicated_until = 0;
    for (size_t i = 0; i < body_.size(); ++i) {
      ForEachUse(body_[i], [&](Reg reg) { readers_[reg].push_back(i); });
      predicated_until = std::max(predicated_until, EndOfShortBranch(body_, i));
      const bool ends_block = body_[i].kind == Statement::kLabel || body_[i].Is("bra");
      place.block += ends_block && i >= predicated_until;
      place.stretch += body_[i].kind == Statement::kLabel || SplitsBlock(body_[i]);
      place.accesses += EffectOf(body_[i]) != Effect::kPure;
      places_[i] = place;
    }
  }

  void Run() {
    for (size_t i = 0; i < body_.size(); ++i) {
      if (body_[i].Is("mul") && IsContractible(body_[i]) && body_[i].guard == kNoReg) Pin(i);
    }
    if (before_.empty()) return;
    std::vector<Statement> body;
    for (size_t i = 0; i < body_.size(); ++i) {
      if (const auto added = before_.find(i); added != before_.end()) {
        body.insert(body.end(), added->second.begin(), added->second.end());
      }
      body.push_back(std::move(body_[i]));
    }
    body_ = std::move(body);
  }

 private:
  // Counts of what came before a statement.
  struct Place {
    // A short branch counts to the block before it, which predication makes it join.
    int block = 0;
    int stretch = 0, accesses = 0;
  };
  // A mul, then any copies and negations, then an add.
  using Chain = std::vector<size_t>;

  // False if the product has any other use, such as one in the next round of a loop.
  bool FindChains(Chain chain, std::vector<Chain>& chains) const {
    const Operand& result = body_[chain.back()].operands[0];
    if (values_.DominatingDefinition(result) == nullptr || chain.size() > kMaxCopies) return false;
    for (const size_t index : readers_[result.reg]) {
      const Statement& reader = body_[index];
      Chain longer = chain;
      longer.push_back(index);
      if ((reader.Is("add") || reader.Is("sub")) && IsContractible(reader)) {
        chains.push_back(std::move(longer));
      } else if (!(reader.Is("mov") || reader.Is("neg")) || reader.guard != kNoReg ||
                 reader.operands.size() != 2 || !reader.operands[1].IsPlainRegister() ||
                 !FindChains(longer, chains)) {
        return false;
      }
    }
    return true;
  }

  // A literal, or a word of a constant bank.
  bool IsConstant(const Operand& operand) const {
    const Statement* source = values_.OnlyDefinition(operand);
    if (source != nullptr && source->Is("ld")) {
      bool indexed = false;
      source->operands.back().ForEachRegister([&](Reg reg) { indexed |= !values_.IsUniform(reg); });
      return !indexed &&
             (source->Has("const") || (function_.is_kernel && EffectOf(*source) == Effect::kPure));
    }
    const Operand& value =
        source != nullptr && source->Is("mov") ? source->operands.back() : operand;
    return value.kind == Operand::kSymbol && absl::ascii_isdigit(value.text[0]);
  }

  // The product, if any, that the add at the chain's end could fuse instead.
  const Statement* RivalIn(const Chain& chain) const {
    const std::vector<Operand>& terms = body_[chain.back()].operands;
    const Reg own = body_[chain[chain.size() - 2]].operands[0].reg;
    const Statement* source = values_.OnlyDefinition(terms[terms[1].reg == own ? 2 : 1]);
    for (int step = 0; step < kMaxCopies && source != nullptr; ++step) {
      if (!source->Is("mov") && !source->Is("neg")) break;
      source = values_.OnlyDefinition(source->operands.back());
    }
    const bool is_product = source != nullptr && source->Is("mul") && IsContractible(*source);
    return is_product && source != &body_[chain.front()] ? source : nullptr;
  }

  // An add fuses one product only. A shared one loses to those with a single use; which of two
  // shared ones wins is not known.
  void PinContested(Statement& product, const std::vector<Chain>& chains) {
    for (const Chain& chain : chains) {
      const Statement* rival = RivalIn(chain);
      if (rival == nullptr || readers_[rival->operands[0].reg].size() != 1) {
        throw Unsupported(kMightRoundOtherwise);
      }
    }
    product.opcode = module_.Keep(absl::StrCat("mul.rn", product.opcode.substr(3)));
  }

  // Whether what the statement computes is only needed, in the end, in a later block.
  bool MaySink(size_t index, int depth = 0) const {
    const Operand& result = body_[index].operands[0];
    if (EffectOf(body_[index]) != Effect::kPure || !result.IsPlainRegister()) return false;
    return depth == kMaxCopies || std::ranges::all_of(readers_[result.reg], [&](size_t reader) {
             return reader > index && (places_[reader].stretch != places_[index].stretch ||
                                       MaySink(reader, depth + 1));
           });
  }

  // A product with other uses than adds stays rounded, unless ptxas moves an add into a later
  // block and computes the product again for it.
  void RequireUnmoved(size_t index) const {
    if (!body_[index].operands[0].IsPlainRegister()) return;
    for (const size_t reader : readers_[body_[index].operands[0].reg]) {
      const Statement& sum = body_[reader];
      if ((sum.Is("add") || sum.Is("sub")) && IsContractible(sum) && MaySink(reader)) {
        throw Unsupported(kMightRoundOtherwise);
      }
    }
  }

  void Pin(size_t index) {
    Statement& product = body_[index];
    std::vector<Chain> chains;
    if (!FindChains({index}, chains)) return RequireUnmoved(index);
    if (chains.size() > 1 && std::ranges::any_of(chains, [&](const Chain& chain) {
          return RivalIn(chain) != nullptr;
        })) {
      return PinContested(product, chains);
    }
    const auto all_share = [&](int Place::*count) {
      return std::ranges::all_of(chains, [&](const Chain& chain) {
        return places_[chain.back()].*count == places_[index].*count;
      });
    };
    if (IsConstant(product.operands[1]) || IsConstant(product.operands[2]) ||
        all_share(&Place::stretch)) {
      if (!all_share(&Place::accesses)) RepeatAtEachUse(index, chains);
    } else if (all_share(&Place::block)) {
      product.opcode = module_.Keep(absl::StrCat("mul.rn", product.opcode.substr(3)));
    }
  }

  Operand NewLike(const Operand& reg) {
    const std::string type = absl::StrCat(".b", function_.registers[reg.reg].bits);
    return Operand::Of(function_.AddRegister(type));
  }

  void RepeatAtEachUse(size_t index, const std::vector<Chain>& chains) {
    Statement product = body_[index];
    for (Operand& factor : std::span(product.operands).subspan(1)) {
      if (!factor.IsPlainRegister() || IsConstant(factor)) continue;
      const Operand copy = NewLike(factor);
      const std::string opcode = absl::StrCat("mov.b", function_.registers[factor.reg].bits);
      before_[index].push_back({.opcode = module_.Keep(opcode), .operands = {copy, factor}});
      factor = copy;
    }
    for (const Chain& chain : chains) {
      std::vector<Statement>& added = before_[chain.back()];
      Operand latest;
      for (size_t step = 0; step + 1 < chain.size(); ++step) {
        Statement repeated = step == 0 ? product : body_[chain[step]];
        if (step != 0) repeated.operands[1] = latest;
        latest = repeated.operands[0] = NewLike(repeated.operands[0]);
        added.push_back(std::move(repeated));
      }
      const Reg replaced = body_[chain[chain.size() - 2]].operands[0].reg;
      for (Operand& term : std::span(body_[chain.back()].operands).subspan(1)) {
        if (term.reg == replaced) term.reg = latest.reg;
      }
    }
  }

  Function& function_;
  std::vector<Statement>& body_;
  Module& module_;
  const Values values_;
  std::vector<absl::InlinedVector<size_t, 2>> readers_;
  std::vector<Place> places_;
  std::map<size_t, std::vector<Statement>> before_;
};

}  // namespace

void PinContractions(Function& function, const Symbols& symbols, Module& module) {
  const auto is_product = [](const Statement& s) { return s.Is("mul") && IsContractible(s); };
  if (std::ranges::any_of(function.body, is_product)) Pinner(function, symbols, module).Run();
}

}  // namespace cudaguard::instrument
