// Guesses why an operand is too large for its allocation, by trying one change at a time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "blas/operand.h"

namespace cudaguard::blas {

// For an operand that starts `offset` bytes into an allocation of `size` bytes and ends past it.
// A change that fills the allocation exactly is likelier than one that merely fits, and hides it.
std::vector<std::string> OverrunHints(const Operand& operand, uint64_t offset, uint64_t size);

}  // namespace cudaguard::blas
