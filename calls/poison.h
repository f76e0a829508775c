// Under poison=1, makes a use of unwritten memory show in the results of any kernel, checked or
// not.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace cudaguard {

// In the order of `stream`, or at once if that is null.
void Poison(uint64_t address, uint64_t size, CUstream stream);

}  // namespace cudaguard
