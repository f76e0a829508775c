#include "instrument/sass/trampolines.h"

#include <algorithm>

#include "base/align.h"
#include "instrument/device/abi.h"
#include "instrument/sass/refill_routine.h"
#include "instrument/sass/tensor_routine.h"

namespace cudaguard::instrument::sass {
namespace {

using enum Compare;
using enum Width;

// A longer gap between accesses is not worth copying.
constexpr uint32_t kLongestGap = 48;
// The hardware fetches ahead of the last instruction.
constexpr size_t kPadding = 8;
// A call of a routine is two moves and a branch.
constexpr size_t kUntilReturn = 3;

bool SetsStackPointer(Instruction instruction) {
  const int opcode = instruction.opcode();
  return instruction[kResult] == kStackPointer && instruction[kConstantOffset] == kStackTop &&
         instruction[kConstantBank] == 0 && (opcode == kLdc || opcode == kMov || opcode == kImad);
}

int ActiveIn(const Query& query) {
  return query.guard != kTrue ? query.guard : query.access.condition;
}

class Writer {
 public:
  Writer(const KernelCode& kernel, const CheckPlan& plan)
      : kernel_(kernel),
        plan_(plan),
        native_(kernel.native),
        out_(code_, *kernel.set, plan.scoreboard) {
    for (const uint32_t i : plan.loads_to_count)
      native_[i] = native_[i].With(kWriteBoard, plan.scoreboard);
    code_.reserve(kernel.instructions.size() * 2 + plan.checks.size() * 16);
    code_ = native_;
    routine_.header = kernel.set->parameters + static_cast<int>(kernel.header_offset);
    routine_.caches =
        -static_cast<int>(RoundUp(kernel.stack_bytes, 16) + kSpillBytes + sizeof(Interval));
    routine_.has_caches = plan.cache_count != 0;
    routine_.has_tensor_copies = std::ranges::any_of(
        plan.checks, [](const Check& check) { return check.query.access.is_tensor_copy(); });
    for (const Instruction instruction : code_) {
      if (instruction[kWriteBoard] == kNoScoreboard) continue;
      for (const Field result : {kPredicateResult, kSecondPredicateResult}) {
        late_writers_[instruction[result]] |= 1 << instruction[kWriteBoard];
      }
    }
  }

  std::optional<PatchedCode> Write() && {
    if (!WriteEntry()) return std::nullopt;
    for (size_t first = 0; first < plan_.checks.size();) first = WriteRun(first);
    WriteRefills();
    WriteTensorMisses();
    WriteStubs();
    while (code_.size() % kPadding != 0) out_.Pause();
    for (size_t i = 0; i < kPadding; ++i) out_.Pause();
    result_.added_stack_bytes =
        -CacheOffset(routine_.caches, plan_.cache_count) - kernel_.stack_bytes;
    return std::move(result_);
  }

 private:
  // A failed test, and where its access is in the copy.
  struct Exit {
    size_t branch, access;
  };

  void PutBranch(size_t at, size_t target) {
    out_.Branch();
    code_[at] = code_.back();
    code_.pop_back();
    out_.Aim(at, target);
  }

  bool WriteEntry() {
    constexpr size_t kFirstFew = 8;
    const auto first =
        std::span(kernel_.instructions).first(std::min<size_t>(kFirstFew, plan_.checks[0].at));
    const size_t at = std::find_if(first.begin(), first.end(), SetsStackPointer) - first.begin();
    if (at == first.size() || kernel_.pinned[at]) return false;
    // The original may be a load that nothing waits for.
    const size_t entry = out_.position();
    out_.WaitFor(code_[at][kWaitMask]).MoveStackTop(kStackPointer);
    if (plan_.cache_count == 0 && kernel_.set->has_constant_operands) {
      code_[at] = code_.back();
      code_.pop_back();
      return true;
    }
    // With this as the upper half of its end, a cache holds nothing.
    if (plan_.cache_count != 0) out_.Move(plan_.bound, Number(-1));
    for (int slot = 0; slot < plan_.cache_count; ++slot) {
      out_.StoreLocal(kStackPointer, CacheOffset(routine_.caches, slot) + 12, plan_.bound, k32);
    }
    for (const auto& [slot, pairs] : plan_.held_caches) out_.Move(pairs[1] + 1, Number(-1));
    out_.Branch(at + 1);
    PutBranch(at, entry);
    return true;
  }

  bool CanJoin(const Check& earlier, const Check& later) const {
    if (later.at - earlier.at > kLongestGap) return false;
    for (uint32_t i = earlier.at + 1; i < later.at; ++i) {
      if (kernel_.instructions[i].is_control() || kernel_.pinned[i]) return false;
    }
    return true;
  }

  // Returns the first check of the next run.
  size_t WriteRun(size_t first) {
    const std::vector<Check>& checks = plan_.checks;
    size_t next = first;
    for (uint32_t i = checks[first].at;; ++i) {
      if (i != checks[next].at) {
        out_.Copy(native_[i]);
        continue;
      }
      // What an instruction keeps for the next does not outlast a test, and a test reads its
      // address sooner than the access does.
      code_[i - 1] = code_[i - 1].With(kReuse, 0);
      if (next != first) {
        const int64_t stall = code_.back()[kStall];
        code_.back() = code_.back().With(kReuse, 0).With(kStall, stall < 10 ? stall + 2 : stall);
      }
      PutBranch(i, out_.position());
      for (; next < checks.size() && checks[next].at == i; ++next) WriteTest(checks[next]);
      out_.Copy(native_[i].With(kReuse, 0));
      if (next == checks.size() || !CanJoin(checks[next - 1], checks[next])) {
        out_.Branch(i + 1);
        return next;
      }
    }
  }

  void RestoreStackPointerForCalls() {
    if (plan_.must_restore_stack_pointer) out_.MoveStackTop(kStackPointer);
  }

  void GiveBack(const Check& check) {
    if (!check.borrows_predicate) return;
    out_.RestorePredicates(plan_.scratch, 1 << check.predicate);
    RestoreStackPointerForCalls();
  }

  // Each test leaves the check's predicates true where the access is certainly fine.
  void WriteTest(const Check& check) {
    const Query& query = check.query;
    out_.WaitFor(kernel_.instructions[check.at][kWaitMask]);
    if (check.borrows_predicate) {
      out_.WaitFor(late_writers_[check.predicate]).Pause();
      out_.SavePredicates(plan_.scratch, 1 << check.predicate);
    }
    const int active = ActiveIn(query);
    int second = kTrue;
    if (query.access.space == Space::kShared) {
      TestShared(check, active);
    } else if (query.access.is_tensor_copy()) {
      TestMap(check);
    } else if (query.root_count == 0) {
      TestCache(check, active);
    } else {
      second = TestRoots(check, active);
    }
    const size_t fine = out_.BranchIfAll(check.predicate, second);
    const size_t failed = out_.Branch();
    out_.Land(fine);
    GiveBack(check);
    exits_.push_back({failed, out_.position()});
  }

  // Returns the register, or pair, that holds the access's address but for its offset.
  int SumBases(const Access& access, int result) {
    const bool has_uniform = access.uniform_base != kNoUniform;
    if (access.space == Space::kShared) {
      if (access.scale != 1) out_.MultiplyAdd(result, access.base, access.scale, kZero);
      const int scaled = access.scale != 1 ? result : access.base;
      if (has_uniform) out_.Add(result, scaled, UniformRegister(access.uniform_base));
      return has_uniform ? result : scaled;
    }
    if (!has_uniform) return access.base;
    out_.Move(result, UniformRegister(access.uniform_base));
    out_.Add(result + 1, access.base_is_single ? kZero : access.base + 1,
             UniformRegister(access.uniform_base + 1));
    out_.MultiplyAddToPair(result, access.base, 1, result);
    return result;
  }

  // A constant as an operand, by way of `reg` where it cannot be one itself.
  Source Operand(int64_t offset, int reg, Width width) {
    if (kernel_.set->has_constant_operands) return Constant(offset);
    out_.LoadConstant(reg, kZero, static_cast<int>(offset), width);
    return Register(reg);
  }

  // Returns the second predicate that must hold.
  int TestRoots(const Check& check, int active) {
    const int base = SumBases(check.query.access, plan_.address);
    const int fine = check.predicate, spare = check.second_predicate;
    const auto end = [&](int root, size_t field) {
      return Operand(check.intervals + static_cast<int64_t>(root * sizeof(Interval) + field),
                     plan_.bound, k64);
    };
    out_.TestPair(fine, base, kGreaterOrEqual, end(0, offsetof(Interval, lowest)),
                  Or(active ^ kNot), spare);
    if (check.query.root_count == 1 && spare != kTrue && kernel_.set->has_fast_doubles &&
        kernel_.set->has_constant_operands) {
      out_.Overlap();
      out_.TestPair(spare, base, kLessOrEqual, end(0, offsetof(Interval, highest)),
                    Or(active ^ kNot));
      return spare;
    }
    // The host sorts the intervals, so each end in turn may overrule those before it.
    for (int root = 0; root < check.query.root_count; ++root) {
      if (root != 0) {
        out_.TestPair(fine, base, kGreaterOrEqual, end(root, offsetof(Interval, lowest)), Or(fine),
                      spare);
      }
      const Source highest = end(root, offsetof(Interval, highest));
      out_.If(active).TestPair(fine, base, kLessOrEqual, highest, And(fine), spare);
    }
    return kTrue;
  }

  // With its offset. The check's predicate is lost.
  int WholeAddress(const Check& check) {
    const Access& access = check.query.access;
    const int base = SumBases(access, plan_.address);
    if (access.offset == 0) return base;
    out_.AddToPair(plan_.address, base, access.offset, check.predicate);
    return plan_.address;
  }

  // `which` is 0 for the Interval's lower end and 1 for its upper.
  void LoadCache(int result, int slot, int which) {
    out_.MoveStackTop(result);
    out_.LoadLocal(result, result, CacheOffset(routine_.caches, slot) + 8 * which, k64);
  }

  void TestCache(const Check& check, int active) {
    const int fine = check.predicate, spare = check.second_predicate;
    const int address = WholeAddress(check);
    const auto held = plan_.held_caches.find(check.query.first_root);
    const auto end = [&](int which) {
      if (check.refills() && held != plan_.held_caches.end()) return Register(held->second[which]);
      LoadCache(plan_.bound, check.query.first_root, which);
      return Register(plan_.bound);
    };
    out_.TestPair(fine, address, kGreaterOrEqual, end(0), Or(active ^ kNot), spare);
    const Source highest = end(1);
    out_.If(active).TestPair(fine, address, kLessOrEqual, highest, And(fine), spare);
  }

  void TestMap(const Check& check) {
    const auto guard = static_cast<int>(kernel_.instructions[check.at][kGuard]);
    const int active = guard == kTrue ? kTrue : check.predicate;
    if (guard != kTrue) out_.CopyUniformPredicate(active, guard);
    out_.MoveStackTop(plan_.scratch);
    out_.If(active).LoadLocal(plan_.scratch, plan_.scratch,
                              CacheOffset(routine_.caches, check.query.first_root) + kApprovedMap,
                              k32);
    out_.Test(check.predicate, plan_.scratch, kEqual,
              UniformRegister(check.query.access.uniform_base), Or(active ^ kNot));
    RestoreStackPointerForCalls();
  }

  // Takes over a failed test, and frees the Query's pair.
  void BeginMiss(const Exit& exit) {
    out_.Land(exit.branch);
    out_.WaitFor(kAllScoreboards);
    if (plan_.scratch == kStackPointer) out_.MoveStackTop(kStackPointer);
    out_.StoreLocal(kStackPointer, kQuerySpill, routine_.query, k64);
  }

  void CallForMiss(size_t routine, const Check& check) {
    const size_t back = (out_.position() + kUntilReturn) * sizeof(Instruction);
    out_.Move(routine_.query, Number(static_cast<int64_t>(back)));
    out_.Move(routine_.query + 1, Number(RefillRequest(check.query)));
    out_.Branch(routine);
    out_.LoadLocal(routine_.query, kStackPointer, kQuerySpill, k64);
  }

  // If the test has failed again, the exit leads on to the judge.
  void EndMiss(const Check& check, Exit& exit) {
    out_.Aim(out_.BranchIfAll(check.predicate), exit.access);
    exit.branch = out_.Branch();
  }

  void WriteRefills() {
    if (std::ranges::none_of(plan_.checks, &Check::refills)) return;
    const size_t routine = out_.position();
    WriteRefillRoutine(routine_, plan_.bound, out_);
    for (size_t i = 0; i < exits_.size(); ++i) {
      const Check& check = plan_.checks[i];
      if (!check.refills()) continue;
      BeginMiss(exits_[i]);
      out_.StoreLocal(kStackPointer, kAddressSpill, WholeAddress(check), k64);
      CallForMiss(routine, check);
      if (const auto held = plan_.held_caches.find(check.query.first_root);
          held != plan_.held_caches.end()) {
        for (const int which : {0, 1}) LoadCache(held->second[which], held->first, which);
      }
      TestCache(check, ActiveIn(check.query));
      EndMiss(check, exits_[i]);
    }
  }

  void WriteTensorMisses() {
    if (!routine_.has_tensor_copies) return;
    const size_t routine = out_.position();
    WriteTensorRoutine(routine_, out_);
    const auto spill = [&](int uniform, int count, int at) {
      for (int word = 0; word < count; ++word) {
        out_.Move(routine_.query, UniformRegister(uniform + word));
        out_.StoreLocal(kStackPointer, at + 4 * word, routine_.query, k32);
      }
    };
    for (size_t i = 0; i < exits_.size(); ++i) {
      const Check& check = plan_.checks[i];
      const Access& access = check.query.access;
      if (!access.is_tensor_copy()) continue;
      BeginMiss(exits_[i]);
      spill(access.uniform_base, 2, kAddressSpill);
      spill(access.corner, access.rank, kCornerSpill);
      CallForMiss(routine, check);
      TestMap(check);
      EndMiss(check, exits_[i]);
    }
  }

  void TestShared(const Check& check, int active) {
    const Access& access = check.query.access;
    const int end = check.borrows_predicate ? plan_.bound : plan_.scratch;
    out_.Add(end, SumBases(access, end), Number(access.offset + access.size));
    // The top byte is the block's rank in its cluster.
    if (kernel_.set->generation >= Generation::kHopper) out_.BitAnd(end, end, Number(0xff'ffff));
    out_.Test(check.predicate, end, kLessOrEqual,
              Operand(routine_.header + sizeof(LaunchHeader), plan_.bound + 1, k32),
              Or(active ^ kNot));
    if (!check.borrows_predicate) RestoreStackPointerForCalls();
  }

  void WriteStubs() {
    routine_.first_stub = out_.position();
    std::vector<size_t> calls;
    calls.reserve(exits_.size());
    for (size_t i = 0; i < exits_.size(); ++i)
      calls.push_back(WriteStub(plan_.checks[i], exits_[i]));
    for (const size_t call : calls) out_.Land(call);
    WriteJudgeRoutine(routine_, out_);
  }

  // Returns its branch to the routine.
  size_t WriteStub(const Check& check, Exit exit) {
    Query query = check.query;
    const Access& access = query.access;
    const int pair = routine_.query;
    out_.Land(exit.branch);
    out_.WaitFor(kAllScoreboards);
    GiveBack(check);
    if (plan_.scratch == kStackPointer) out_.MoveStackTop(kStackPointer);
    out_.StoreLocal(kStackPointer, kQuerySpill, pair, k64);
    if (access.space == Space::kShared) {
      out_.Move(pair, Register(SumBases(access, pair)));
      out_.StoreLocal(kStackPointer, kAddressSpill, pair, k64);
    } else if (!access.is_tensor_copy()) {
      out_.StoreLocal(kStackPointer, kAddressSpill, SumBases(access, plan_.address), k64);
    }
    query.id = out_.position() + kUntilReturn - routine_.first_stub;
    const std::array<uint32_t, 2> words = query.Pack();
    out_.Move(pair, Number(words[0]));
    out_.Move(pair + 1, Number(words[1]));
    const size_t call = out_.Branch();
    out_.LoadLocal(pair, kStackPointer, kQuerySpill, k64);
    if (query.allowed != kTrue) {
      out_.Copy(code_[exit.access].With(kGuard, query.allowed));
      if (check.borrows_predicate)
        out_.LoadLocal(plan_.scratch, kStackPointer, kPredicateSpill, k32);
      GiveBack(check);
    }
    out_.Branch(exit.access + (query.allowed != kTrue ? 1 : 0));
    result_.sites.push_back(
        {static_cast<uint32_t>(check.subject * sizeof(Instruction)),
         static_cast<uint16_t>(query.id), static_cast<uint8_t>(query.first_root),
         static_cast<uint8_t>(query.root_count), static_cast<uint8_t>(access.size), access.space,
         access.writes, access.is_atomic, access.is_ordered, check.is_call,
         access.is_tensor_copy()});
    return call;
  }

  const KernelCode& kernel_;
  const CheckPlan& plan_;
  std::vector<Instruction> native_;
  PatchedCode result_;
  std::vector<Instruction>& code_ = result_.instructions;
  Assembler out_;
  RoutineSetting routine_ = plan_.routine;
  std::vector<Exit> exits_;
  std::array<int, 8>
      late_writers_{};  // For each predicate, the scoreboards it may be written under.
};

}  // namespace

std::optional<PatchedCode> WriteChecks(const KernelCode& kernel, const CheckPlan& plan) {
  if (plan.checks.empty()) return PatchedCode{kernel.native};
  return Writer(kernel, plan).Write();
}

}  // namespace cudaguard::instrument::sass
