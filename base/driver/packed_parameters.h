// A launch's parameters in one buffer, as cuLaunchKernel's `extra` gives them.
#pragma once

#include <cuda.h>

#include <optional>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Nullopt unless `extra` names both the buffer and its size.
inline std::optional<absl::string_view> PackedParameters(void* const* extra) {
  const char* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const char*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const size_t*>(extra[1]);
  }
  if (buffer == nullptr || size == nullptr) return std::nullopt;
  return absl::string_view(buffer, *size);
}

}  // namespace cudaguard
