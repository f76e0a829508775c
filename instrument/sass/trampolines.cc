#include "instrument/sass/trampolines.h"

#include <algorithm>
#include <utility>

#include "base/align.h"
#include "instrument/device/abi.h"
#include "instrument/sass/quick_tests.h"
#include "instrument/sass/refill_routine.h"
#include "instrument/sass/tensor_routine.h"

namespace cudaguard::instrument::sass {
namespace {

using enum Width;

// A longer gap between accesses is not worth copying.
constexpr uint32_t kLongestGap = 48;
// The hardware fetches ahead of the last instruction.
constexpr size_t kPadding = 8;
// A call of a routine is two moves and a branch.
constexpr size_t kUntilReturn = 3;

std::vector<Instruction> WithOurScoreboard(std::vector<Instruction> code, const CheckPlan& plan) {
  for (const uint32_t i : plan.loads_to_count) code[i] = code[i].With(kWriteBoard, plan.scoreboard);
  for (const uint32_t i : plan.readers_to_count) {
    // A scoreboard shows it only after two cycles.
    code[i] = code[i]
                  .With(kReadBoard, plan.scoreboard)
                  .With(kStall, std::max<int64_t>(code[i][kStall], 2));
  }
  return code;
}

class Writer {
 public:
  Writer(const KernelCode& kernel, const CheckPlan& plan)
      : kernel_(kernel),
        plan_(plan),
        native_(WithOurScoreboard(kernel.native, plan)),
        out_(code_, *kernel.set, plan.scoreboard) {
    code_.reserve(kernel.instructions.size() * 2 + plan.checks.size() * 16);
    code_ = native_;
    routine_.header = kernel.set->parameters + static_cast<int>(kernel.header_offset);
    routine_.caches =
        -static_cast<int>(RoundUp(kernel.stack_bytes, 16) + kSpillBytes + sizeof(Interval));
    routine_.has_caches = plan.cache_count != 0;
    routine_.has_tensor_copies = std::ranges::any_of(
        plan.checks, [](const Check& check) { return check.query.access.is_tensor_copy(); });
  }

  std::optional<PatchedCode> Write() && {
    if (!WriteEntry()) return std::nullopt;
    for (size_t first = 0; first < plan_.checks.size();) first = WriteRun(first);
    WritePutOffTests();
    WriteRefills();
    WriteTensorMisses();
    WriteUnusualMatrices();
    WriteStubs();
    while (code_.size() % kPadding != 0) out_.Pause();
    for (size_t i = 0; i < kPadding; ++i) out_.Pause();
    result_.added_stack_bytes =
        -CacheOffset(routine_.caches, plan_.cache_count) - kernel_.stack_bytes;
    return std::move(result_);
  }

 private:
  // A failed test, where it would have gone on, and where its access is in the copy.
  struct Exit {
    size_t branch, passed, access;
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
    if (plan_.cache_count != 0) EmptyCaches();
    out_.Branch(at + 1);
    PutBranch(at, entry);
    return true;
  }

  // With -1 as the upper half of its end, a cache holds nothing.
  void EmptyCaches() {
    const bool borrows = plan_.bound == kZero;
    const int none = borrows ? routine_.query : plan_.bound;
    if (borrows) {
      out_.WaitFor(kAllScoreboards).Pause();
      out_.StoreLocal(kStackPointer, kQuerySpill, none, k32);
    }
    out_.Move(none, Number(-1));
    for (int slot = 0; slot < plan_.cache_count; ++slot) {
      if (slot != 0) out_.Overlap();
      out_.StoreLocal(kStackPointer, CacheOffset(routine_.caches, slot) + 12, none, k32);
    }
    if (borrows) out_.LoadLocal(none, kStackPointer, kQuerySpill, k32);
    for (const auto& [slot, pairs] : plan_.held_caches) out_.Move(pairs[1] + 1, Number(-1));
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
      next = WriteFirstTests(next);
      if (kernel_.pinned[i]) result_.moved_mbarriers[i] = out_.position();
      out_.Copy(native_[i].With(kReuse, 0));
      if (next == checks.size() || !CanJoin(checks[next - 1], checks[next])) {
        out_.Branch(i + 1);
        return next;
      }
    }
  }

  // What follows a test that has left its result in those predicates.
  Exit EndTest(const Check& check, int second) {
    size_t failed = 0;
    // A branch that is not taken costs less.
    if (second == kTrue && kernel_.set->generation == Generation::kHopper) {
      failed = out_.BranchIfAny(check.predicate + kNot);
    } else {
      const size_t fine = out_.BranchIfAll(check.predicate, second);
      failed = out_.Branch();
      out_.Land(fine);
    }
    const size_t passed = out_.position();
    tests_.GiveBack(check);
    return {failed, passed, out_.position()};
  }

  void WriteTest(size_t index) {
    const Check& check = plan_.checks[index];
    tests_.Borrow(check);
    exits_[index] = EndTest(check, tests_.Test(check));
  }

  // Those of one instruction. Returns the first check of a later one.
  size_t WriteTests(size_t first) {
    size_t next = first;
    for (; next < plan_.checks.size() && plan_.checks[next].at == plan_.checks[first].at; ++next)
      WriteTest(next);
    return next;
  }

  // As WriteTests, but it puts off those that the host's approval, or a length of 0, may spare.
  size_t WriteFirstTests(size_t first) {
    const Check& check = plan_.checks[first];
    const bool is_bulk_copy = check.query.access.is_bulk_copy();
    if (check.approved_maps == 0 && !is_bulk_copy) return WriteTests(first);
    tests_.Borrow(check);
    if (is_bulk_copy) {
      tests_.TestIdleCopy(check);
    } else {
      tests_.TestApprovedMaps(check);
    }
    put_off_.emplace_back(first, EndTest(check, kTrue));
    return std::ranges::upper_bound(plan_.checks, check.at, {}, &Check::at) - plan_.checks.begin();
  }

  void WritePutOffTests() {
    for (const auto& [first, exit] : put_off_) {
      out_.Land(exit.branch);
      tests_.GiveBack(plan_.checks[first]);
      WriteTests(first);
      out_.Branch(exit.access);
    }
  }

  // Takes over a failed test, and frees the Query's pair.
  void BeginMiss(const Exit& exit) {
    out_.Land(exit.branch);
    out_.WaitFor(kAllScoreboards);
    tests_.RestoreStackPointer();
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
    out_.Aim(out_.BranchIfAll(check.predicate), exit.passed);
    exit.branch = out_.Branch();
  }

  void WriteRefills() {
    if (std::ranges::none_of(plan_.checks, &Check::refills)) return;
    const size_t routine = out_.position();
    WriteRefillRoutine(routine_, out_);
    for (size_t i = 0; i < exits_.size(); ++i) {
      const Check& check = plan_.checks[i];
      if (!check.refills()) continue;
      BeginMiss(exits_[i]);
      out_.StoreLocal(kStackPointer, kAddressSpill, tests_.WholeAddress(check), k64);
      CallForMiss(routine, check);
      if (const auto held = plan_.held_caches.find(check.query.first_root);
          held != plan_.held_caches.end()) {
        for (const int which : {0, 1}) tests_.LoadCache(held->second[which], held->first, which);
      }
      tests_.Test(check);
      EndMiss(check, exits_[i]);
    }
  }

  void SpillWord(int uniform, int at) {
    out_.Move(routine_.query, UniformRegister(uniform));
    out_.StoreLocal(kStackPointer, at, routine_.query, k32);
  }

  // The offsets of im2col share 16 bits, and add to all but the first and last coordinates.
  void SpillCorner(const Access& access) {
    const int word = routine_.query;
    for (int axis = 0; axis < access.rank; ++axis) {
      if (access.im2col_offsets == kNoUniform || axis == 0 || axis == access.rank - 1) {
        SpillWord(access.corner + axis, kCornerSpill + 4 * axis);
        continue;
      }
      const int64_t bits = 16 / (access.rank - 2);
      out_.Move(word, UniformRegister(access.im2col_offsets));
      out_.ShiftRight(word, word, Number(bits * (axis - 1)));
      out_.BitAnd(word, word, Number((1 << bits) - 1));
      out_.Add(word, word, UniformRegister(access.corner + axis));
      out_.StoreLocal(kStackPointer, kCornerSpill + 4 * axis, word, k32);
    }
  }

  void WriteTensorMisses() {
    if (!routine_.has_tensor_copies) return;
    const size_t routine = out_.position();
    WriteTensorRoutine(routine_, out_);
    for (size_t i = 0; i < exits_.size(); ++i) {
      const Check& check = plan_.checks[i];
      const Access& access = check.query.access;
      if (!access.is_tensor_copy()) continue;
      BeginMiss(exits_[i]);
      for (const int half : {0, 1}) SpillWord(access.uniform_base + half, kAddressSpill + 4 * half);
      SpillCorner(access);
      CallForMiss(routine, check);
      tests_.Test(check);
      EndMiss(check, exits_[i]);
    }
  }

  void WriteUnusualMatrices() {
    for (size_t i = 0; i < exits_.size(); ++i) {
      const Check& check = plan_.checks[i];
      if (!check.query.access.is_matrix()) continue;
      out_.Land(exits_[i].branch);
      tests_.TestAnyMatrix(check);
      EndMiss(check, exits_[i]);
    }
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

  // The judge has left its answer in a borrowed predicate, and the old value in its spill area.
  void RestoreAllowed(const Check& check) {
    const int word = routine_.query;
    out_.Pause();
    out_.WaitFor(kAllScoreboards).StoreLocal(kStackPointer, kQuerySpill, word, k32);
    out_.LoadLocal(word, kStackPointer, kPredicateSpill, k32);
    out_.RestorePredicates(word, 1 << check.predicate);
    out_.LoadLocal(word, kStackPointer, kQuerySpill, k32);
  }

  // Returns its branch to the routine.
  size_t WriteStub(const Check& check, Exit exit) {
    Query query = check.query;
    const Access& access = query.access;
    const int pair = routine_.query;
    out_.Land(exit.branch);
    out_.WaitFor(kAllScoreboards);
    // The keeper may be the stack pointer, and else a matrix still needs the predicate.
    if (check.is_global()) tests_.GiveBackPredicate(check);
    tests_.RestoreStackPointer();
    out_.StoreLocal(kStackPointer, kQuerySpill, pair, k64);
    if (access.space == Space::kShared) {
      out_.StoreLocal(kStackPointer, kAddressSpill, tests_.SumBases(check, pair), k32);
    } else if (!access.is_tensor_copy()) {
      out_.StoreLocal(kStackPointer, kAddressSpill, tests_.SumBases(check, check.address), k64);
    }
    if (!check.is_global()) tests_.GiveBackPredicate(check);
    tests_.GiveBackRegisters(check);
    query.id = out_.position() + kUntilReturn - routine_.first_stub;
    const std::array<uint32_t, 2> words = query.Pack();
    out_.Move(pair, Number(words[0]));
    out_.Move(pair + 1, Number(words[1]));
    const size_t call = out_.Branch();
    out_.LoadLocal(pair, kStackPointer, kQuerySpill, k64);
    if (query.allowed != kTrue) {
      out_.Copy(code_[exit.access].With(kGuard, query.allowed));
      if (check.borrows_predicate) RestoreAllowed(check);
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
  const std::vector<Instruction> native_;
  PatchedCode result_;
  std::vector<Instruction>& code_ = result_.instructions;
  Assembler out_;
  RoutineSetting routine_ = plan_.routine;
  QuickTests tests_{kernel_, native_, plan_, routine_, out_};
  std::vector<Exit> exits_ = std::vector<Exit>(plan_.checks.size());
  std::vector<std::pair<size_t, Exit>> put_off_;  // By their first check.
};

}  // namespace

std::optional<PatchedCode> WriteChecks(const KernelCode& kernel, const CheckPlan& plan) {
  if (plan.checks.empty()) return PatchedCode{kernel.native};
  return Writer(kernel, plan).Write();
}

}  // namespace cudaguard::instrument::sass
