// Decides how each access of a kernel is tested, and with which registers. Writes no code.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "instrument/device/kernel_layout.h"
#include "instrument/sass/instruction_set.h"
#include "instrument/sass/judge_routine.h"
#include "instrument/sass/shortage.h"

namespace cudaguard::instrument::sass {

struct KernelCode {
  const InstructionSet* set = nullptr;
  std::vector<Instruction> native, instructions;  // The second are canonical.
  // Those that the driver knows by their place, so that they cannot move.
  std::vector<bool> pinned, relocated;
  // Those of the pinned that may move after all, if their list is told where to.
  std::set<uint32_t> listed_mbarriers;
  std::vector<uint32_t> indirect_targets;
  std::map<uint32_t, uint32_t> used_bytes;  // Of loads that the compiler widened.
  uint32_t registers = 0;                   // With the two that the hardware reserves.
  uint32_t most_threads = 0;                // Of a block, if its launch bounds say.
  uint32_t stack_bytes = 0;
  uint32_t header_offset = 0;
  uint32_t parameter_room = 0;  // From there on.
  bool calls_may_be_asserts = false;
  Shortage shortage;
};

// The kernel's own registers that a test takes where there are no others.
struct Loan {
  absl::InlinedVector<int, 3> pairs;  // They are saved before the test, and restored after it.
  // What to wait for until they, and the stack pointer, are no longer in use.
  int scoreboards = 0, pauses = 0;
};

struct Check {
  uint32_t at = 0;       // The instruction before which the test goes.
  uint32_t subject = 0;  // The one that is tested, which is a later one only for shared memory.
  Query query;
  int intervals = 0;  // With roots: where its window's first Interval is in bank 0.
  // For a tensor copy: where its ApprovedMaps are, or 0. If they pass it, all its checks are
  // skipped.
  int approved_maps = 0;
  int predicate = kTrue;         // For the test's result.
  int second_predicate = kTrue;  // Another, if one is free.
  // A register, and pairs for a bound that cannot be an operand and for an address that is a sum.
  int scratch = kZero, bound = kZero, address = kZero;
  Loan loan;
  bool borrows_predicate = false;
  bool stands_for_others = false;
  bool is_call = false;  // It always fails, so that the host hears of the call that follows.

  bool is_global() const {
    return query.access.space != Space::kShared && !query.access.is_tensor_copy();
  }
  // Whether a miss of its cache leads to the refill routine before the judge.
  bool refills() const { return is_rootless() && !borrows_predicate; }
  bool is_rootless() const { return is_global() && query.root_count == 0; }

  bool needs_scratch() const { return !is_global() || borrows_predicate; }
  bool needs_bound(const InstructionSet& set) const {
    return !set.has_constant_operands || is_rootless() || (!is_global() && borrows_predicate);
  }
  bool needs_address() const {
    return is_global() &&
           (query.access.uniform_base != kNoUniform || (is_rootless() && query.access.offset != 0));
  }
  // Where a borrowed predicate is kept.
  int keeper() const { return is_global() ? scratch : bound; }
};

struct CheckPlan {
  std::vector<Check> checks;  // In order.
  std::vector<uint32_t> root_offsets;
  std::vector<Patches::Window> windows;
  std::vector<uint8_t> map_kinds;
  uint32_t unchecked_instructions = 0;
  uint32_t parameter_bytes = 0;
  uint32_t registers = 0;
  int cache_count = 0;
  // By slot, where registers are to spare: two pairs with a copy of that cache's Interval.
  std::map<int, std::array<int, 2>> held_caches;
  int scoreboard = 0;
  std::vector<uint32_t> loads_to_count;    // They are to get that scoreboard, as they have none.
  std::vector<uint32_t> readers_to_count;  // And these until they have read their registers.
  // Those that checks need not borrow, or kZero. The first may be the stack pointer, if that is
  // always `frame_bytes` below the top.
  int scratch = kZero, bound = kZero, address = kZero;
  int frame_bytes = 0;
  bool must_restore_stack_pointer = false;
  RoutineSetting routine;
};

// Nullopt if the kernel leaves no room for the judge's registers.
std::optional<CheckPlan> PlanChecks(const KernelCode& kernel);

}  // namespace cudaguard::instrument::sass
