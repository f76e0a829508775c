// Orders a basic block so that few checks cover its accesses.
//
// ptxas moves no load across a branch, so a check before each access would make them wait for each
// other. Instead, address arithmetic and loads move up as far as their inputs allow, and each run
// of accesses whose addresses are all known at its start becomes a region with a single branch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "instrument/bounds/check_plan.h"
#include "instrument/ptx/control_flow.h"

namespace cudaguard::instrument {

// Accesses at fixed distances from one address, under one predicate: one test covers them.
struct AccessGroup {
  struct Member {
    const Check* check;
    size_t statement;
    int64_t offset;  // From the base operand of the first member.
  };
  std::vector<Member> members;

  const Member& leader() const { return members[0]; }
  bool IsSafe() const;
  bool IsObserved() const { return leader().check->is_observed; }
  int64_t Low() const;
  int64_t High() const;
  // If this member is aligned, all are.
  const Member& MostAligned() const;
};

struct Region {
  size_t begin = 0;  // Indices into Schedule::order.
  size_t end = 0;
  size_t block_begin = 0;  // Index into Function::body.
  std::vector<AccessGroup> groups;
  bool warp_wide = false;  // All threads of a warp must take the same branch.
  std::vector<Reg> live_before;
  std::vector<Reg> live_after;  // Sorted.
};

struct Schedule {
  std::vector<size_t> order;  // Indices into Function::body.
  std::vector<Region> regions;
};

// `covered` are the checks that something else takes care of.
Schedule ScheduleBlock(const Function& function, const Values& values, const CheckPlan& plan,
                       const Block& block, const std::set<const Check*>& covered);

}  // namespace cudaguard::instrument
