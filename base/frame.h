// Call stacks as plain data, for those who capture them and those who print them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Unknown parts are empty or 0.
struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  std::string module;
  uint64_t offset = 0;  // The address in `module` that addr2line takes.
  std::string build_id;
  std::string source;  // The line's text, for Python frames.
};
using Stack = std::vector<Frame>;  // Innermost first.

// The function of a frame that joins two threads' stacks: the one above it works for the one below.
inline constexpr absl::string_view kHandOverFrame = "<on behalf of another thread>";

inline bool IsPythonFrame(const Frame& frame) {
  return frame.module.empty() && frame.offset == 0 && !frame.file.empty();
}

// Stands for a stack that is captured but not yet named.
using StackId = uint32_t;
inline constexpr StackId kNoStack = 0;

inline absl::string_view BaseName(absl::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace cudaguard
