// Gives each check its registers. Those that the kernel has no room for are borrowed from the
// judge's, which every warp has and no uncounted load writes.
#pragma once

#include <span>

#include "instrument/sass/check_plan.h"
#include "instrument/sass/flow.h"

namespace cudaguard::instrument::sass {

// Fills in each check's `scratch`, `bound`, `address` and `loan`, and the `readers_to_count`.
void LendRegisters(const KernelCode& kernel, std::span<const Block> blocks, CheckPlan& plan);

}  // namespace cudaguard::instrument::sass
