#include "instrument/ptx/effects.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/immortal.h"

namespace cudaguard::instrument {
namespace {

struct Opcodes {
  Opcodes() {
    Add(Effect::kPure,
        "abs add and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta div dp2a "
        "dp4a ex2 fma fns getctarank isspacep lg2 lop3 mad mad24 mapa max min mov mul mul24 neg "
        "not or popc prmt rcp rem rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext "
        "tanh testp xor");
    Add(Effect::kLoad, "ld ldu");
    Add(Effect::kStore, "st");
    Add(Effect::kInOrder,
        "addc subc madc atom red multimem touch cp tex tld4 suld sust prefetch prefetchu");
    Add(Effect::kWarpWide, "mma wmma ldmatrix stmatrix movmatrix");
    Add(Effect::kBarrier, "shfl vote match redux activemask alloca");
  }
  void Add(Effect effect, absl::string_view names) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) effects[name] = effect;
  }
  NameMap<Effect> effects;
};

const Effect* Find(const Statement& statement) {
  if (statement.kind != Statement::kInstruction) return nullptr;
  const NameMap<Effect>& effects = Immortal<Opcodes>().effects;
  const auto it = effects.find(statement.name());
  return it == effects.end() ? nullptr : &it->second;
}

bool ReadsClock(const Statement& statement) {
  return statement.operands.size() == 2 &&
         (absl::StartsWith(statement.operands[1].text, "%clock") ||
          absl::StartsWith(statement.operands[1].text, "%globaltimer"));
}

bool HasAddress(const Statement& statement) {
  for (const Operand& operand : statement.operands) {
    if (operand.kind == Operand::kAddress) return true;
  }
  return false;
}

}  // namespace

Effect EffectOf(const Statement& statement) {
  const Effect* effect = Find(statement);
  if (effect == nullptr) return Effect::kBarrier;
  switch (*effect) {
    case Effect::kPure:
      if (ReadsClock(statement)) return Effect::kBarrier;
      return statement.Has("cc") ? Effect::kInOrder : Effect::kPure;
    case Effect::kLoad:
    case Effect::kStore:
      if (statement.Has("param")) {
        // Inner names are those of a call's results, which must be read right after it.
        const bool is_input = *effect == Effect::kLoad && statement.operands.size() == 2 &&
                              !statement.operands[1].elements.empty() &&
                              !absl::StrContains(statement.operands[1].elements[0].text, '$');
        return is_input ? Effect::kPure : Effect::kBarrier;
      }
      for (const absl::string_view order :
           {"volatile", "relaxed", "acquire", "release", "mmio", "async", "bulk"}) {
        if (statement.Has(order)) return Effect::kInOrder;
      }
      return *effect;
    case Effect::kInOrder:
      return statement.Is("cp") && (statement.Has("tensor") || !HasAddress(statement))
                 ? Effect::kBarrier
                 : Effect::kInOrder;
    case Effect::kWarpWide:
      return statement.guard == kNoReg ? Effect::kWarpWide : Effect::kBarrier;
    case Effect::kBarrier:
      break;
  }
  return Effect::kBarrier;
}

bool HasPlainResult(const Statement& statement) {
  return Find(statement) != nullptr && !statement.operands.empty() &&
         statement.operands[0].kind != Operand::kAddress && statement.operands[0].text.empty();
}

bool IsIntegerOperation(const Statement& statement, absl::string_view name, size_t sources) {
  if (!statement.Is(name) || statement.operands.size() != sources + 1 ||
      !statement.operands[0].IsPlainRegister()) {
    return false;
  }
  for (const absl::string_view modifier :
       absl::StrSplit(statement.opcode.substr(name.size()), '.', absl::SkipEmpty())) {
    const bool is_integer = TypeBits(modifier) > 1 && modifier[0] != 'f' && modifier[1] != 'f' &&
                            !absl::EndsWith(modifier, "x2");
    if (!is_integer && modifier != "lo" && modifier != "wide") return false;
  }
  for (const Operand& operand : statement.operands) {
    const bool is_scalar = operand.kind == Operand::kInteger || operand.IsPlainRegister() ||
                           (operand.kind == Operand::kSymbol && operand.prefix == 0);
    if (!is_scalar) return false;
  }
  return true;
}

}  // namespace cudaguard::instrument
