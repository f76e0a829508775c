// Writes a stand-alone CUDA program that repeats a cuBLAS call, for a report to the vendor.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "blas/call.h"
#include "blas/extent.h"

namespace cudaguard::blas {

// The pointer mode, and in host mode the bytes of the call's first two input scalars.
struct Scalars {
  bool on_device = false;
  std::array<std::array<uint64_t, 2>, 2> values{};
};

// `operands` must have been verified, since this reads their host scalars.
Scalars CopyScalars(const Operands& operands, bool on_device);

// Each operand lies where it did in its allocation, and each allocation where it did in its pages,
// between unmapped ones. The data is all zeros. Returns "" for a call whose operands the arguments
// do not show: the legacy form, cuBLASLt and arrays of pointers.
std::string WriteReproducer(const Arguments& arguments, const Scalars& scalars,
                            const std::string& library,
                            absl::FunctionRef<std::optional<Extent>(uint64_t)> allocation_at);

}  // namespace cudaguard::blas
