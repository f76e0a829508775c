// Loads a module or library with inline checks, or else as it is.
#pragma once

#include <cuda.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"

namespace cudaguard {

struct LoadedModule;

struct LoadRequest {
  const void* image = nullptr;
  const char* path = nullptr;  // Instead of `image`.
  std::string assembler_options;
  bool is_library = false;
  bool needs_fatbin = false;  // In place of a bare cubin.
  std::shared_ptr<const LoadedModule> part_of;
};

// `load` hands the driver that cubin, or for null the program's own image, and yields the handle.
CUresult LoadWithChecks(const LoadRequest& request,
                        absl::FunctionRef<CUresult(const void* cubin, void*& handle)> load);

// Has all later modules loaded as they are, because the program has looked up that driver function.
// Returns whether no module has checks.
bool StopAddingChecks(const std::string& function);

// Nullopt unless it is a regular file, as reading any other would take its bytes from the driver.
std::optional<std::string> ReadCodeFile(const char* path);

}  // namespace cudaguard
