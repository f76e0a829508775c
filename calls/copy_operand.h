// One side of a copy or memset, and the arithmetic of the bytes it spans. Pure.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "shadow/range_check.h"

namespace cudaguard {

struct CopyOperand {
  Direction direction = Direction::kRead;
  uint64_t address = 0;  // Of the first byte touched.
  uint64_t width = 0;    // In bytes, or in elements if they have a size.
  uint64_t element_size = 1;
  uint64_t height = 1;
  uint64_t pitch = 0;
  uint64_t depth = 1;
  uint64_t rows_per_slice = 0;
  bool must_be_device = false;  // The call does not take ordinary host memory here.

  const char* name() const { return direction == Direction::kRead ? "src" : "dst"; }
};
using CopyOperands = absl::InlinedVector<CopyOperand, 2>;

// From the first byte to the last; the last row is not padded. UINT64_MAX if that overflows.
uint64_t ExtentBytes(const CopyOperand& operand);
// The same as a sum that the user can redo.
std::string ExtentArithmetic(const CopyOperand& operand);

// Arrays are left out: the driver checks their extents itself.
CopyOperands OperandsOf(const CUDA_MEMCPY2D& copy);
CopyOperands OperandsOf(const CUDA_MEMCPY3D& copy);
CopyOperands OperandsOf(const CUDA_MEMCPY3D_PEER& copy);
CopyOperands OperandsOf(const CUDA_MEMCPY3D_BATCH_OP& copy);
CopyOperands OperandsOf(const CUDA_MEMSET_NODE_PARAMS& memset);
CopyOperands OperandsOf(const CUDA_MEMSET_NODE_PARAMS_v2& memset);

}  // namespace cudaguard
