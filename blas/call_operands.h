// Applies a routine's rules to a call's arguments.
#pragma once

#include <optional>
#include <vector>

#include "blas/call.h"
#include "blas/operand.h"

namespace cudaguard::blas {

// What the call touches, scalars first. Nullopt if cuBLAS will reject it for its sizes or flags,
// and so touch nothing. Reads no memory. A grouped call must be split first.
std::optional<Operands> OperandsOf(const Arguments& arguments, bool scalars_on_device);

// The groups of a grouped call, each as a batched call. Reads the host arrays, as cuBLAS will.
// Nullopt if it will reject the call for a missing array or a negative count.
std::optional<std::vector<Arguments>> SplitGroups(const Arguments& arguments);

}  // namespace cudaguard::blas
