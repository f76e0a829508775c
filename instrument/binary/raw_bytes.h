// Bounds-checked access to bytes that may be damaged or unaligned.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

inline std::optional<absl::string_view> Slice(absl::string_view bytes, uint64_t offset,
                                              uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.substr(offset, size);
}

template <typename T>
std::optional<T> ReadAt(absl::string_view bytes, uint64_t offset) {
  if (!Slice(bytes, offset, sizeof(T))) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// As many as there are whole.
template <typename T>
std::vector<T> ReadArray(absl::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

// Does nothing if it would not fit.
template <typename T>
void Put(std::string& bytes, uint64_t offset, T value) {
  if (Slice(bytes, offset, sizeof(value))) std::memcpy(&bytes[offset], &value, sizeof(value));
}

template <typename T>
absl::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

inline absl::string_view UpToNul(absl::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace cudaguard::instrument
