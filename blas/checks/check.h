// Judges a call's operands against the shadow table, and reports what is wrong.
#pragma once

#include <cuda.h>

#include <span>

#include "absl/functional/function_ref.h"
#include "blas/call.h"
#include "blas/operand.h"
#include "stacks/stack_depot.h"

namespace cudaguard::blas {

// From best to worst.
enum class Judgement {
  kVerified,    // A fault in this call would be the library's.
  kUnverified,  // Something could not be checked, or is wrong but goes ahead.
  kRefused,
};

// `stream` is asked only for a call with arrays of pointers.
Judgement CheckOperands(const Arguments& arguments, std::span<const Operand> operands,
                        StackId stack, absl::FunctionRef<CUstream()> stream);

}  // namespace cudaguard::blas
