// Accesses outside valid operands that NVIDIA's cuBLAS patch release notes admit to.
#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "blas/library.h"
#include "blas/operand.h"

namespace cudaguard::blas {

struct KnownDefect {
  const char* text;
  Version introduced, fixed;
  int lowest_capability, highest_capability;  // 90 is compute capability 9.0.
  bool (*is_triggered_by)(const Operand& operand);
  uint64_t padding;  // Readable bytes past each input that make it harmless; 0 if none do.
};

// The defect that a matrix product over `operands` runs into, or null. `capability` is asked last.
const KnownDefect* FindKnownDefect(const Version& version, std::span<const Operand> operands,
                                   absl::FunctionRef<int()> capability);

}  // namespace cudaguard::blas
