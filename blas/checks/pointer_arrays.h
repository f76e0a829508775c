// Fetches a batched call's arrays of pointers from the device.
//
// Earlier work in the call's stream may still be filling them, so this has to wait for it. To keep
// an asynchronous program fast, and one whose stream waits for the host alive, all waiting comes
// out of an allowance: a little for each new call site, and a small share of the running time.
// Thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>
#include <vector>

#include "blas/operand.h"
#include "stacks/stack_depot.h"

namespace cudaguard::blas {

// The pointers of each of `arrays`, or nothing if the allowance is spent or `stream` is capturing.
std::vector<std::vector<uint64_t>> ReadPointerArrays(std::span<const Operand> arrays,
                                                     CUstream stream, StackId site);

}  // namespace cudaguard::blas
