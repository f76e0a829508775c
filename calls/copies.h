// Range checks of copies and memsets, before the driver sees them.
#pragma once

#include <cuda.h>

#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "calls/copy_operand.h"
#include "timeline/work.h"

namespace cudaguard {

// An operand and the allocation it was found in.
struct CheckedOperand {
  CopyOperand operand;
  Allocation allocation;
};
using CheckedOperands = absl::InlinedVector<CheckedOperand, 2>;

// Reports each bad operand. Returns the tracked ones, or nullopt if the call must not be made.
std::optional<CheckedOperands> CheckOperands(const char* api,
                                             std::span<const CopyOperand> operands);

struct CopyCall {
  const char* api = "";
  CUstream stream = nullptr;  // Resolved.
  bool asynchronous = false;
};

// With its uses located, and without a stack.
Work WorkOf(const CopyCall& call, std::span<const CopyOperand> operands);

// Checks, forwards and keeps the order of streams up to date.
CUresult Copy(const CopyCall& call, std::span<const CopyOperand> operands,
              absl::FunctionRef<CUresult(const CheckedOperands&)> forward);

}  // namespace cudaguard
