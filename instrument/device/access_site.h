// What reports need to know about a memory access of the program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cudaguard::instrument {

enum class Space : uint8_t { kGlobal, kShared, kLocal, kConstant, kGeneric };

struct SourceLocation {
  std::string function;  // Mangled.
  std::string file;
  int line = 0;
};

inline constexpr size_t kMaxInlinedCalls = 64;

// One checked memory operand.
struct AccessSite {
  std::vector<SourceLocation> locations;  // Innermost first, through the inlined calls.
  Space space = Space::kGlobal;
  bool writes = false;
  bool is_tensor_copy = false;          // The access is the last byte of its box.
  std::string variable;                 // The mangled array it is derived from, if any.
  bool dynamic_shared = false;          // That array is an extern __shared__ one.
  std::optional<uint32_t> root_offset;  // The kernel parameter bytes it is derived from, if any.
};

}  // namespace cudaguard::instrument
