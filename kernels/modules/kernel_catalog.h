// Names and parameter layouts of kernels, asked of the driver once per handle. Thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace cudaguard {

struct Kernel {
  struct Parameter {
    uint32_t offset, size;
    auto operator<=>(const Parameter&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  std::string name;                                 // Mangled.
  std::vector<Parameter> parameters;                // Without the one that inline checks add.
  auto operator<=>(const Kernel&) const = default;  // NOLINT(modernize-use-nullptr)
};

// `function` may be a CUkernel. The result is never destroyed, as records outlive an unload.
const Kernel& LookUpKernel(CUfunction function, bool has_inline_checks);

// Call when code is unloaded, as its handles may be used again.
void ForgetKernels();

// An argument, or a word of one, that has the value of a device address.
struct PointerArgument {
  uint64_t address;
  uint16_t parameter;  // Counted from 0.
  uint16_t offset;     // In the packed parameters.
};

struct ArgumentScan {
  absl::InlinedVector<PointerArgument, 8> pointers;
  uint64_t hash = 0;  // Of all argument bytes.
};

// Takes arguments in either of cuLaunchKernel's forms.
ArgumentScan ScanArguments(const Kernel& kernel, void** parameters, void** extra);

}  // namespace cudaguard
