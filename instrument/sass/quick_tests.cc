#include "instrument/sass/quick_tests.h"

#include "instrument/device/abi.h"
#include "instrument/sass/matrix_reach.h"
#include "instrument/sass/tensor_routine.h"

namespace cudaguard::instrument::sass {

using enum Compare;
using enum Width;

QuickTests::QuickTests(const KernelCode& kernel, std::span<const Instruction> code,
                       const CheckPlan& plan, const RoutineSetting& routine, Assembler& out)
    : kernel_(kernel), plan_(plan), routine_(routine), out_(out) {
  for (const Instruction instruction : code) {
    if (instruction[kWriteBoard] == kNoScoreboard) continue;
    for (const Field result : {kPredicateResult, kSecondPredicateResult})
      late_writers_[instruction[result]] |= 1 << instruction[kWriteBoard];
  }
}

void QuickTests::RestoreStackPointer() {
  if (plan_.scratch != kStackPointer) return;
  out_.MoveStackTop(kStackPointer);
  if (plan_.frame_bytes != 0) out_.Add(kStackPointer, kStackPointer, Number(-plan_.frame_bytes));
}

// The last instruction is the test's comparison, whose stall two others can fill.
void QuickTests::RestoreStackPointerAfterTest(const Check& check) {
  if (!plan_.must_restore_stack_pointer && check.loan.pairs.empty()) return;
  if (plan_.frame_bytes != 0) out_.Overlap();
  RestoreStackPointer();
}

void QuickTests::Borrow(const Check& check) {
  const Loan& loan = check.loan;
  out_.WaitFor(kernel_.instructions[check.at][kWaitMask] | loan.scoreboards);
  for (int pause = 0; pause < loan.pauses; ++pause) out_.Pause();
  if (!loan.pairs.empty() && !plan_.must_restore_stack_pointer) RestoreStackPointer();
  for (size_t i = 0; i < loan.pairs.size(); ++i) {
    if (i != 0) out_.Overlap();
    out_.StoreLocal(kStackPointer, kLoanSpill + 8 * static_cast<int>(i), loan.pairs[i], k64);
  }
  if (!check.borrows_predicate) return;
  out_.WaitFor(late_writers_[check.predicate]).Pause();
  out_.SavePredicates(check.keeper(), 1 << check.predicate);
}

void QuickTests::GiveBackPredicate(const Check& check) {
  if (check.borrows_predicate) out_.RestorePredicates(check.keeper(), 1 << check.predicate);
}

void QuickTests::GiveBackRegisters(const Check& check) {
  const auto& pairs = check.loan.pairs;
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (i != 0) out_.Overlap();
    out_.LoadLocal(pairs[i], kStackPointer, kLoanSpill + 8 * static_cast<int>(i), k64);
  }
}

void QuickTests::GiveBack(const Check& check) {
  GiveBackPredicate(check);
  if (check.borrows_predicate && check.keeper() == kStackPointer &&
      (plan_.must_restore_stack_pointer || !check.loan.pairs.empty()))
    RestoreStackPointer();
  GiveBackRegisters(check);
}

int QuickTests::ActiveIn(const Check& check) {
  const Query& query = check.query;
  if (!query.access.has_uniform_guard)
    return query.guard != kTrue ? query.guard : query.access.condition;
  const Instruction instruction = kernel_.instructions[check.at];
  const auto uniform_guard = static_cast<int>(instruction[kGuard]);
  // What the uniform unit has just written reaches its own instructions sooner than ours.
  if (uniform_guard != kTrue || instruction.opcode() == kSyncsExchange ||
      query.access.is_bulk_copy())
    out_.Pause();
  if (uniform_guard == kTrue) return kTrue;
  out_.CopyUniformPredicate(check.predicate, uniform_guard);
  return check.predicate;
}

int QuickTests::Test(const Check& check) {
  const Access& access = check.query.access;
  const int active = access.is_bulk_copy() ? kTrue : ActiveIn(check);
  if (check.query.root_count != 0) return TestRoots(check, active);
  if (check.is_global()) {
    TestCache(check, active);
    return kTrue;
  }
  if (access.is_tensor_copy()) {
    TestMap(check, active);
  } else if (access.is_matrix()) {
    TestUsualMatrix(check, active);
  } else {
    TestShared(check, active);
  }
  RestoreStackPointerAfterTest(check);
  return kTrue;
}

// The upper half may say which blocks of the cluster get the copy.
void QuickTests::LoadUnits(const Access& bulk_copy, int result) {
  out_.Move(result, UniformRegister(bulk_copy.length));
  out_.BitAnd(result, result, Number(0xffff));
}

void QuickTests::TestIdleCopy(const Check& check) {
  const int active = ActiveIn(check);
  LoadUnits(check.query.access, check.scratch);
  out_.Test(check.predicate, check.scratch, kEqual, Register(kZero), Or(active ^ kNot));
  RestoreStackPointerAfterTest(check);
}

int QuickTests::SumBases(const Check& check, int result) {
  const Access& access = check.query.access;
  const bool has_uniform = access.uniform_base != kNoUniform;
  if (access.is_matrix()) {
    WriteReach(access, result, check.predicate, out_);
    return result;
  }
  if (access.adds_length) {
    LoadUnits(access, result);
    if (access.space == Space::kShared) {
      out_.MultiplyAdd(result, result, kBulkUnitBytes, kZero);
      out_.Add(result, result, UniformRegister(access.uniform_base));
    } else {
      out_.Move(result + 1, Number(kBulkUnitBytes));
      out_.MultiplyAddToUniformPair(result, result, result + 1, access.uniform_base);
    }
    return result;
  }
  if (access.space == Space::kShared) {
    if (access.adds_box) {
      out_.MoveStackTop(result);
      out_.LoadLocal(result, result,
                     CacheOffset(routine_.caches, check.query.first_root) + kBoxBytes, k32);
    }
    if (access.scale != 1) out_.MultiplyAdd(result, access.base, access.scale, kZero);
    const int scaled = access.scale != 1 || access.adds_box ? result : access.base;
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
Source QuickTests::Operand(int64_t offset, int reg, Width width) {
  if (kernel_.set->has_constant_operands) return Constant(offset);
  out_.LoadConstant(reg, kZero, static_cast<int>(offset), width);
  return Register(reg);
}

Source QuickTests::SharedLimit(const Check& check, size_t field) {
  return Operand(routine_.header + static_cast<int>(sizeof(LaunchHeader) + field), check.bound + 1,
                 k32);
}

int QuickTests::TestRoots(const Check& check, int active) {
  const int base = SumBases(check, check.address);
  const int fine = check.predicate, spare = check.second_predicate;
  const auto end = [&](int root, size_t field) {
    return Operand(check.intervals + static_cast<int64_t>(root * sizeof(Interval) + field),
                   check.bound, k64);
  };
  out_.TestPair(fine, base, kGreaterOrEqual, end(0, offsetof(Interval, lowest)), Or(active ^ kNot),
                spare);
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

int QuickTests::WholeAddress(const Check& check) {
  const Access& access = check.query.access;
  const int base = SumBases(check, check.address);
  if (access.offset == 0) return base;
  out_.AddToPair(check.address, base, access.offset, check.predicate);
  return check.address;
}

void QuickTests::LoadCache(int result, int slot, int which) {
  out_.MoveStackTop(result);
  out_.LoadLocal(result, result, CacheOffset(routine_.caches, slot) + 8 * which, k64);
}

void QuickTests::TestCache(const Check& check, int active) {
  const int fine = check.predicate, spare = check.second_predicate;
  const int address = WholeAddress(check);
  const auto held = plan_.held_caches.find(check.query.first_root);
  const auto end = [&](int which) {
    if (check.refills() && held != plan_.held_caches.end()) return Register(held->second[which]);
    LoadCache(check.bound, check.query.first_root, which);
    return Register(check.bound);
  };
  out_.TestPair(fine, address, kGreaterOrEqual, end(0), Or(active ^ kNot), spare);
  const Source highest = end(1);
  out_.If(active).TestPair(fine, address, kLessOrEqual, highest, And(fine), spare);
}

void QuickTests::TestMap(const Check& check, int active) {
  out_.MoveStackTop(check.scratch);
  out_.LoadLocal(check.scratch, check.scratch,
                 CacheOffset(routine_.caches, check.query.first_root) + kApprovedMap, k32);
  out_.Test(check.predicate, check.scratch, kEqual,
            UniformRegister(check.query.access.uniform_base), Or(active ^ kNot));
}

void QuickTests::TestApprovedMaps(const Check& check) {
  const Access& access = check.query.access;
  const int word = check.scratch;
  const auto field = [&](size_t offset) {
    return Constant(check.approved_maps + static_cast<int64_t>(offset));
  };
  out_.Move(word, Constant(kParametersAddress));
  out_.StayInUnit();
  out_.Add(word, word, field(offsetof(ApprovedMaps, offset)));
  out_.StayInUnit();
  out_.SubtractFrom(word, word, UniformRegister(access.uniform_base));
  out_.StayInUnit();
  out_.Test(check.predicate, word, kLess, field(offsetof(ApprovedMaps, bytes)));
  out_.Overlap();
  out_.Move(word, UniformRegister(access.tile));
  out_.StayInUnit();
  out_.ShiftLeft(word, word, Number(kSharedLimitShift));
  out_.StayInUnit();
  out_.Test(check.predicate, word, kLessOrEqual, field(offsetof(ApprovedMaps, shifted_highest)),
            And(check.predicate));
  if (!access.writes) {
    out_.Overlap();
    out_.Move(word, UniformRegister(access.tile + 1));
    out_.StayInUnit();
    TestSharedEnd(check, word, kMbarrierBytes, And(check.predicate));
  }
  RestoreStackPointerAfterTest(check);
}

void QuickTests::TestSharedEnd(const Check& check, int base, int bytes, Combine combine) {
  out_.ShiftLeftAndAdd(check.scratch, base, kSharedLimitShift,
                       Number(int64_t{bytes} * (1 << kSharedLimitShift)));
  if (kernel_.set->has_constant_operands) out_.StayInUnit();
  out_.Test(check.predicate, check.scratch, kLessOrEqual,
            SharedLimit(check, offsetof(SharedFacts, shifted_bytes)), combine);
}

void QuickTests::TestShared(const Check& check, int active) {
  const Access& access = check.query.access;
  const int base = SumBases(check, check.scratch);
  if (base == check.scratch && access.uniform_base != kNoUniform) out_.StayInUnit();
  TestSharedEnd(check, base, access.offset + access.size, Or(active ^ kNot));
}

void QuickTests::TestUsualMatrix(const Check& check, int active) {
  WriteUsualReach(check.query.access, check.scratch, check.predicate, out_);
  out_.StayInUnit();
  out_.Test(check.predicate, check.scratch, kLess, SharedLimit(check), And(check.predicate));
  if (active != kTrue) out_.If(active ^ kNot).SetPredicate(check.predicate, kTrue);
}

void QuickTests::TestAnyMatrix(const Check& check) {
  const int last = SumBases(check, check.scratch);
  out_.Test(check.predicate, last, kLess, SharedLimit(check), Or(ActiveIn(check) ^ kNot));
  RestoreStackPointerAfterTest(check);
}

}  // namespace cudaguard::instrument::sass
