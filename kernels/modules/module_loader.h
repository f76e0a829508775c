// Loads a module or library with inline checks, or else as it is.
#pragma once

#include <cuda.h>

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"

namespace cudaguard {

struct LoadRequest {
  const void* image = nullptr;
  const char* path = nullptr;  // Instead of `image`.
  std::string assembler_options;
  bool is_library = false;
};

// `load` hands the driver that cubin, or for null the program's own image, and yields the handle.
CUresult LoadWithChecks(const LoadRequest& request,
                        absl::FunctionRef<CUresult(const void* cubin, void*& handle)> load);

// Nullopt unless it is a regular file, as reading any other would take its bytes from the driver.
std::optional<std::string> ReadCodeFile(const char* path);

}  // namespace cudaguard
