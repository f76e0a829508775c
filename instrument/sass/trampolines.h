// Writes a kernel's checks. The original code stays where it is, so that jump tables and the
// offsets that the driver knows remain valid. Each run of accesses is copied to the end with its
// tests, and each tested original becomes a branch into the copy.
#pragma once

#include <map>
#include <vector>

#include "instrument/sass/check_plan.h"

namespace cudaguard::instrument::sass {

struct PatchedCode {
  std::vector<Instruction> instructions;
  std::vector<Patches::Site> sites;
  std::map<uint32_t, uint32_t> moved_mbarriers;  // The listed ones, by their old place.
  uint32_t added_stack_bytes = 0;
};

// Nullopt if the kernel does not start by setting its stack pointer.
std::optional<PatchedCode> WriteChecks(const KernelCode& kernel, const CheckPlan& plan);

}  // namespace cudaguard::instrument::sass
