#pragma once

#include <cuda.h>

#include <string>

namespace cudaguard {

// Those of the driver's JIT options that shape the code, in the words of ptxas.
std::string AssemblerOptionsFor(unsigned count, const CUjit_option* options, void* const* values);

}  // namespace cudaguard
