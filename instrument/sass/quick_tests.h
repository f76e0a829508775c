// Writes the test that goes before an access, and what takes and returns its registers.
#pragma once

#include <array>
#include <span>

#include "instrument/device/sighting.h"
#include "instrument/sass/assembler.h"
#include "instrument/sass/check_plan.h"

namespace cudaguard::instrument::sass {

class QuickTests {
 public:
  // `code` is the kernel's as it will run.
  QuickTests(const KernelCode& kernel, std::span<const Instruction> code, const CheckPlan& plan,
             const RoutineSetting& routine, Assembler& out);

  // Before a test: waits for its operands, and saves what it borrows.
  void Borrow(const Check& check);
  // Leaves the check's predicate, and the one returned, true where the access is certainly fine.
  int Test(const Check& check);
  // In place of Test, for a tensor copy with `approved_maps`.
  void TestApprovedMaps(const Check& check);
  // In place of Test, for a bulk copy: true where it copies nothing. Test takes it that it does.
  void TestIdleCopy(const Check& check);
  // For a matrix whose test has failed, as it does for an unusual swizzle.
  void TestAnyMatrix(const Check& check);
  // After a test that has passed.
  void GiveBack(const Check& check);
  // Its parts, for one that has failed.
  void GiveBackPredicate(const Check& check);
  void GiveBackRegisters(const Check& check);
  // Where it may be a test's scratch register.
  void RestoreStackPointer();

  // Returns the register, or pair, with the access's address but for its offset. That is `result`
  // if it must be computed. A matrix costs the check's predicate.
  int SumBases(const Check& check, int result);
  // Of a global access, with its offset. The check's predicate is lost.
  int WholeAddress(const Check& check);
  // `which` is 0 for the Interval's lower end and 1 for its upper.
  void LoadCache(int result, int slot, int which);

 private:
  int ActiveIn(const Check& check);
  void LoadUnits(const Access& bulk_copy, int result);
  Source Operand(int64_t offset, int reg, Width width);
  Source SharedLimit(const Check& check, size_t field = offsetof(SharedFacts, bytes));
  void RestoreStackPointerAfterTest(const Check& check);
  int TestRoots(const Check& check, int active);
  void TestCache(const Check& check, int active);
  void TestMap(const Check& check, int active);
  void TestSharedEnd(const Check& check, int base, int bytes, Combine combine);
  void TestShared(const Check& check, int active);
  void TestUsualMatrix(const Check& check, int active);

  const KernelCode& kernel_;
  const CheckPlan& plan_;
  const RoutineSetting& routine_;
  Assembler& out_;
  std::array<int, 8> late_writers_{};  // For each predicate, the scoreboards it is written under.
};

}  // namespace cudaguard::instrument::sass
