// What can be wrong with an operand, and how that reads as a finding.
#pragma once

#include <cstdint>

#include "blas/call.h"
#include "blas/operand.h"
#include "report/finding.h"
#include "shadow/range_check.h"
#include "stacks/stack_depot.h"

namespace cudaguard::blas {

struct Problem {
  enum class What : uint8_t {
    kOutOfRange,      // As `verdict` says.
    kUnreachable,     // Null, or host memory that the device cannot use.
    kScalarOnDevice,  // The pointer mode is host.
    kMisaligned,
    kOverlap,         // With `other`.
    kFreedWorkspace,  // The call may or may not use it.
  };

  What what;
  Operand operand;
  RangeVerdict verdict;
  Operand other;
};

Kind KindOf(const Problem& problem);

// The bytes by which the operand reaches outside its allocation, if it does.
uint64_t OverrunOf(const Problem& problem);

// A warning does not stop the call.
Severity SeverityOf(const Problem& problem);

Finding Describe(const Problem& problem, const Arguments& arguments, StackId stack);

}  // namespace cudaguard::blas
