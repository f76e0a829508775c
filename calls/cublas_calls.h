// The path of a cuBLAS call: its operands are checked, and its launches are noted as its own.
#pragma once

#include "absl/functional/function_ref.h"
#include "blas/call.h"
#include "blas/library.h"

namespace cudaguard {

// Returns false, without calling `forward`, for a call that was reported and must not be made.
bool CallCublas(const blas::Library& library, const blas::Arguments& arguments,
                absl::FunctionRef<void()> forward);

}  // namespace cudaguard
