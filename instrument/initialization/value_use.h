// Tells the loads whose values a program computes with from those that it only copies, or may drop.
// Only the first kind is harmed by unwritten memory.
#pragma once

#include <cstdint>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// For each statement, a bit for each of its results that is sure to be computed with once the
// statement has run. Doubt leaves a bit clear.
std::vector<uint8_t> FindUsedResults(const Function& function);

}  // namespace cudaguard::instrument
