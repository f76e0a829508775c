// The operands of a cuBLASLt call, which its descriptors hold.
#pragma once

#include <optional>

#include "blas/call.h"
#include "blas/library.h"
#include "blas/operand.h"

namespace cudaguard::blas {

// As OperandsOf, for cublasLtMatmul and cublasLtMatrixTransform. A layout that we do not model
// gives an operand of unknown element type.
std::optional<Operands> LtOperandsOf(const Arguments& arguments, const Library& library);

}  // namespace cudaguard::blas
