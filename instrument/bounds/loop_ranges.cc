#include "instrument/bounds/loop_ranges.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr int kMaxDepth = 64;

bool JumpsTo(const Statement& branch, const Function& function, const Block& block) {
  if (!branch.Is("bra") || branch.operands.size() != 1) return false;
  for (size_t i = block.begin; i < block.end && function.body[i].kind == Statement::kLabel; ++i) {
    if (function.body[i].label == branch.operands[0].text) return true;
  }
  return false;
}

bool TakesFloats(const Statement& statement) {
  return absl::StrContains(statement.opcode, ".f") || absl::StrContains(statement.opcode, ".bf");
}

// When `counter` `name` `limit` holds, the loop goes on.
struct Comparison {
  std::string name;

  void Negate() { Map({"eq", "ne", "lt", "ge", "gt", "le"}); }
  void SwapSides() { Map({"lt", "gt", "le", "ge"}); }

 private:
  void Map(const std::vector<const char*>& pairs) {
    const size_t at = std::ranges::find(pairs, name) - pairs.begin();
    if (at < pairs.size()) name = pairs[at ^ 1];
  }
};

}  // namespace

std::optional<Loop> AsSimpleLoop(const Function& function, const std::vector<Block>& blocks,
                                 size_t index) {
  const Block& block = blocks[index];
  const Statement& last = function.body[block.end - 1];
  if (!last.Is("bra") || last.guard == kNoReg) return std::nullopt;
  const bool repeats_if_taken = JumpsTo(last, function, block);
  if (!repeats_if_taken &&
      (block.end == function.body.size() || function.body[block.end].guard != kNoReg ||
       !JumpsTo(function.body[block.end], function, block))) {
    return std::nullopt;
  }
  for (size_t i = block.begin; i + 1 < block.end; ++i) {
    const Statement& statement = function.body[i];
    const bool is_mark =
        statement.kind == Statement::kLabel || absl::StartsWith(statement.opcode, ".pragma");
    if (!is_mark && EffectOf(statement) == Effect::kBarrier) return std::nullopt;
  }
  return Loop{&block, repeats_if_taken};
}

LoopRanges::LoopRanges(const Function& function, const Values& values, const Loop& loop,
                       BoundsTests& tests, CodeWriter& out)
    : function_(function), values_(values), tests_(tests), out_(out), end_(loop.block->end) {
  for (size_t i = loop.block->begin; i < end_; ++i) {
    ForEachDefinition(function.body[i], [&](Reg reg) { writers_[reg].push_back(i); });
  }
  CountRounds(loop);
}

std::optional<size_t> LoopRanges::WriterOf(Reg reg, size_t before) const {
  const auto it = writers_.find(reg);
  if (it == writers_.end() || it->second.front() >= before) return std::nullopt;
  return *--std::ranges::lower_bound(it->second, before);
}

// Folds numbers, since the counter's step must be one, and a step of 0 is what marks a constant.
std::string LoopRanges::Combine(int bits, absl::string_view operation, const std::string& a,
                                const std::string& b) {
  const bool multiplies = operation == "mul.lo";
  if (int32_t x = 0, y = 0; absl::SimpleAtoi(a, &x) && absl::SimpleAtoi(b, &y)) {
    const int64_t result = multiplies           ? int64_t{x} * y
                           : operation == "add" ? int64_t{x} + y
                                                : int64_t{x} - y;
    if (result == static_cast<int32_t>(result)) return absl::StrCat(result);
  }
  if (multiplies && (a == "0" || b == "0")) return "0";
  if (b == "0") return a;
  return out_.Compute(bits, absl::StrCat(operation, ".s", bits), a, b);
}

// How far `operand` is from what `counter` was at the head of this round, as `step`.
LoopRanges::Result LoopRanges::StepOfCounter(Reg counter, const Operand& operand, size_t before) {
  if (!operand.IsPlainRegister() || depth_ > kMaxDepth) return std::nullopt;
  ++depth_;
  const absl::Cleanup leave = [&] { --depth_; };
  const std::optional<size_t> writer = WriterOf(operand.reg, before);
  if (!writer) return operand.reg == counter ? Result(Progression{}) : std::nullopt;
  const Statement& statement = function_.body[*writer];
  if (statement.guard != kNoReg) return std::nullopt;
  const int bits = out_.Bits(counter);
  if (const std::optional<Displaced> sum = values_.AsDisplacement(statement)) {
    Result result = StepOfCounter(counter, *sum->operand, *writer);
    if (result) result->step = Combine(bits, "add", result->step, absl::StrCat(sum->offset));
    return result;
  }
  const bool adds = IsIntegerOperation(statement, "add", 2);
  if (!adds && !IsIntegerOperation(statement, "sub", 2)) return std::nullopt;
  for (size_t side = 1; side <= (adds ? 2 : 1); ++side) {
    const Result other = Evaluate(statement.operands[3 - side], *writer);
    if (!other || !other->constant()) continue;
    Result result = StepOfCounter(counter, statement.operands[side], *writer);
    if (result) result->step = Combine(bits, statement.name(), result->step, other->first);
    return result;
  }
  return std::nullopt;
}

LoopRanges::Result LoopRanges::Evaluate(const Operand& operand, size_t before) {
  if (const std::optional<int64_t> constant = values_.ConstantOf(operand)) {
    return Progression{absl::StrCat(*constant)};
  }
  bool varies = false;
  operand.ForEachRegister([&](Reg reg) { varies |= writers_.contains(reg); });
  if (!varies) return Progression{out_.Text(operand)};
  if (!operand.IsPlainRegister() || out_.Bits(operand.reg) < 32 || out_.Bits(operand.reg) > 64 ||
      depth_ > kMaxDepth) {
    return std::nullopt;
  }
  ++depth_;
  const absl::Cleanup leave = [&] { --depth_; };
  // Each entry is empty while it is being worked out, which ends a cycle.
  if (const std::optional<size_t> writer = WriterOf(operand.reg, before)) {
    const auto [it, is_new] = results_.try_emplace(*writer);
    if (is_new) it->second = EvaluateStatement(*writer);
    // A failure may be due to such a cycle alone.
    if (is_new && !it->second && finding_steps_ > 0) failed_meanwhile_.push_back(*writer);
    return it->second;
  }
  const auto [it, is_new] = counters_.try_emplace(operand.reg);
  if (is_new) {
    ++finding_steps_;
    it->second = StepOfCounter(operand.reg, operand, end_);
    if (it->second) it->second->first = out_.Text(operand);
    if (--finding_steps_ == 0) {
      for (const size_t writer : std::exchange(failed_meanwhile_, {})) results_.erase(writer);
    }
  }
  return it->second;
}

// From 32 to 64 bits, which keeps the step only if no round wraps around.
void LoopRanges::Widen(Progression& value, bool is_signed) {
  const absl::string_view extend = is_signed ? "cvt.s64.s32" : "cvt.u64.u32";
  value.first = out_.Compute(64, extend, out_.Compute(32, "mov.b32", value.first));
  if (value.constant()) return;
  const std::string last = out_.Compute(64, "mad.wide.s32", last_round_, value.step, value.first);
  const std::string wrapped = out_.Compute(64, extend, out_.Compute(32, "cvt.u32.u64", last));
  value.unless.insert(out_.Compute(1, "setp.ne.u64", last, wrapped));
  value.step = out_.Compute(64, "cvt.s64.s32", out_.Compute(32, "mov.b32", value.step));
}

bool LoopRanges::FindStep(const Statement& statement, std::vector<Progression>& sources,
                          Progression& result) {
  const auto is = [&](absl::string_view name, size_t count) {
    return IsIntegerOperation(statement, name, count);
  };
  const int bits = out_.Bits(statement.operands[0].reg);
  const int source_bits = TypeBits(statement.type());
  const bool widens = statement.Has("wide") || (is("cvt", 1) && source_bits < bits);
  if (source_bits < 32 || (is("cvt", 1) && TypeBits(ResultType(statement)) != bits)) return false;
  // A cvt may read just the low half of a register.
  if (is("cvt", 1) && out_.Bits(statement.operands[1].reg) != source_bits) return false;
  if (widens) {
    if (last_round_.empty()) return false;
    for (size_t i = 0; i < std::min<size_t>(sources.size(), 2); ++i)
      Widen(sources[i], statement.type()[0] == 's');
  }
  if (is("add", 2) || is("sub", 2)) {
    result.step = Combine(bits, statement.name(), sources[0].step, sources[1].step);
  } else if (values_.AsDisplacement(statement) || statement.Is("cvta") ||
             (is("cvt", 1) && source_bits <= bits)) {
    result.step = sources[0].step;
  } else if (is("cvt", 1)) {
    result.step = out_.Compute(32, "cvt.u32.u64", out_.Compute(64, "mov.b64", sources[0].step));
  } else if (is("shl", 2) && sources[1].constant()) {
    result.step = out_.Compute(bits, statement.opcode, sources[0].step, sources[1].first);
  } else if ((is("mul", 2) || is("mad", 3)) && (sources[0].constant() || sources[1].constant())) {
    const size_t factor = sources[0].constant() ? 0 : 1;
    result.step = Combine(bits, "mul.lo", sources[1 - factor].step, sources[factor].first);
    if (sources.size() == 3) result.step = Combine(bits, "add", result.step, sources[2].step);
  } else {
    return false;
  }
  return true;
}

LoopRanges::Result LoopRanges::EvaluateStatement(size_t index) {
  const Statement& statement = function_.body[index];
  if (statement.guard != kNoReg || EffectOf(statement) != Effect::kPure ||
      !statement.operands[0].IsPlainRegister()) {
    return std::nullopt;
  }
  std::vector<Progression> sources;
  std::vector<std::string> firsts;
  for (size_t i = 1; i < statement.operands.size(); ++i) {
    const Operand& operand = statement.operands[i];
    const Result source = Evaluate(operand, index);
    if (!source) return std::nullopt;
    // An integer literal cannot stand for a register that holds a float.
    const bool keeps_register =
        operand.IsPlainRegister() && values_.ConstantOf(operand) && TakesFloats(statement);
    const int bits = keeps_register ? out_.Bits(operand.reg) : 0;
    firsts.push_back(keeps_register ? out_.Compute(bits, absl::StrCat("mov.b", bits), source->first)
                                    : source->first);
    sources.push_back(*source);
  }
  Progression result;
  if (!std::ranges::all_of(sources, &Progression::constant) &&
      !FindStep(statement, sources, result)) {
    return std::nullopt;
  }
  for (Progression& source : sources) result.unless.merge(source.unless);
  result.first = out_.Compute(out_.Bits(statement.operands[0].reg), statement.opcode,
                              absl::StrJoin(firsts, ", "));
  return result;
}

void LoopRanges::CountRounds(const Loop& loop) {
  const Statement& branch = function_.body[end_ - 1];
  const std::optional<size_t> writer = WriterOf(branch.guard, end_);
  if (!writer) return;
  const Statement& test = function_.body[*writer];
  const std::vector<absl::string_view> parts = absl::StrSplit(test.opcode, '.');
  const int bits = TypeBits(test.type());
  if (!test.Is("setp") || test.guard != kNoReg || parts.size() != 3 || test.operands.size() != 3 ||
      !test.operands[0].IsPlainRegister() || bits < 32 ||
      !absl::StrContains("sub", test.type()[0])) {
    return;
  }
  Result counter = Evaluate(test.operands[1], *writer), limit = Evaluate(test.operands[2], *writer);
  if (!counter || !limit) return;
  Comparison comparison = {std::string(parts[1])};
  if (branch.guard_negated == loop.repeats_if_taken) comparison.Negate();
  if (counter->constant()) {
    std::swap(counter, limit);
    comparison.SwapSides();
  }
  const std::string& name = comparison.name;
  int32_t step = 0;
  if (!limit->constant() || !absl::SimpleAtoi(counter->step, &step) || step == 0 ||
      !(name == "ne" || (step > 0 ? name == "lt" || name == "le" : name == "gt" || name == "ge"))) {
    return;
  }
  const std::string as = absl::StrCat(".u", bits),
                    goes_on = absl::StrCat("setp.", name, ".", test.type());
  std::string distance = step > 0 ? out_.Compute(bits, "sub" + as, limit->first, counter->first)
                                  : out_.Compute(bits, "sub" + as, counter->first, limit->first);
  if (name == "lt" || name == "gt") distance = out_.Compute(bits, "sub" + as, distance, 1);
  // ptxas divides the long way, even by a constant.
  const auto stride = static_cast<uint64_t>(std::abs(int64_t{step}));
  std::string rounds = std::has_single_bit(stride)
                           ? out_.Compute(bits, "shr" + as, distance, std::countr_zero(stride))
                           : out_.Compute(bits, "div" + as, distance, stride);
  if (name != "ne") {
    rounds = out_.Compute(bits, "selp" + as, out_.Compute(bits, "add" + as, rounds, 1), 0,
                          out_.Compute(1, goes_on, counter->first, limit->first));
  }
  const std::string at_last = out_.Compute(bits, "mad.lo" + as, rounds, step, counter->first);
  unsound_if_.insert(out_.Compute(1, goes_on, at_last, limit->first));
  unsound_if_.insert(out_.Compute(1, "setp.gt" + as, rounds, INT32_MAX));
  last_round_ = bits == 32 ? rounds : out_.Compute(32, "cvt.u32.u64", rounds);
  // What failed for want of the count may succeed now.
  std::erase_if(results_, [](const auto& entry) { return !entry.second; });
}

std::vector<Subject> LoopRanges::Ends(const AccessGroup& group) {
  if (last_round_.empty()) return {};
  const auto& [check, statement, offset] = group.leader();
  Subject first = {.group = &group, .root = "0"};
  for (const auto& [reg, name] : {std::pair(check->shadow.root, &first.root),
                                  {check->shadow.begin, &first.begin},
                                  {check->shadow.end, &first.end},
                                  {check->access.size_register, &first.size}}) {
    if (reg == kNoReg) continue;
    const Result value = Evaluate(Operand::Of(reg), statement);
    if (!value || !value->constant()) return {};
    *name = value->first;
  }
  if (!first.size.empty()) first.size = tests_.Size(check->access, first.size);
  if (check->indexing.index != kNoReg && first.size.empty() &&
      group.MostAligned().check->aligned_like_root && tests_.HasRoomForLimit()) {
    if (const Result index = Evaluate(Operand::Of(check->indexing.index), statement)) {
      first.address = out_.Compute(64, "mov.b64", 0);  // Fails, should the room run out.
      first.index = out_.Compute(32, "mov.b32", index->first);
      if (!index->constant())
        first.index_span = out_.Compute(64, "mul.wide.s32", last_round_, index->step);
      unsound_if_.insert(index->unless.begin(), index->unless.end());
      return {first};
    }
  }
  Result address = Evaluate(*check->access.base, statement);
  const bool is_masked = check->kind == BoundsKind::kShared && check->origin.variable == nullptr;
  if (!address || is_masked || values_.ConstantOf(*check->access.base)) return {};
  first.address = tests_.Address(*check, address->first);
  if (address->constant()) return {first};

  std::string step = address->step;
  if (out_.Bits(check->access.base->reg) == 64) {
    const std::string wide = out_.Compute(64, "mov.b64", step);
    step = out_.Compute(32, "cvt.u32.u64", wide);
    address->unless.insert(
        out_.Compute(1, "setp.ne.u64", wide, out_.Compute(64, "cvt.s64.s32", step)));
  }
  Subject last = first;
  if (AddressBits(*check) == 64) {
    last.address = out_.Compute(64, "mad.wide.s32", last_round_, step, first.address);
  } else {
    Progression in_window = {first.address, step};
    Widen(in_window, false);
    address->unless.merge(in_window.unless);
    last.address = out_.Compute(32, "mad.lo.s32", last_round_, step, first.address);
  }
  const std::string misstep =
      out_.Compute(32, "and.b32", step, group.MostAligned().check->access.alignment - 1);
  unsound_if_.insert(out_.Compute(1, "setp.ne.u32", misstep, 0));
  unsound_if_.merge(address->unless);
  return {first, last};
}

std::string LoopRanges::OrUnsound(std::string failed) {
  for (const std::string& predicate : unsound_if_)
    failed = out_.Compute(1, "or.pred", failed, predicate);
  return failed;
}

}  // namespace cudaguard::instrument
