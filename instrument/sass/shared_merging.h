// Shared memory has only an upper bound, so of a block's accesses at known distances from each
// other the furthest stands for all. Its test takes the place of the first one's.
#pragma once

#include <span>
#include <vector>

#include "instrument/sass/check_plan.h"
#include "instrument/sass/flow.h"

namespace cudaguard::instrument::sass {

std::vector<Check> MergeSharedChecks(std::span<const Check> checks,
                                     std::span<const Instruction> code,
                                     std::span<const Block> blocks, int uniform_zero);

}  // namespace cudaguard::instrument::sass
