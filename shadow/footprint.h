// The bytes that a copy or a matrix is sure to cover. Pure.
#pragma once

#include <cstdint>
#include <optional>

namespace cudaguard {

// `rows` runs of `row_bytes`, each `pitch` after the last. It must not wrap around.
struct Footprint {
  uint64_t address = 0;
  uint64_t row_bytes = 0;
  uint64_t rows = 1;
  uint64_t pitch = 0;

  bool empty() const { return row_bytes == 0 || rows == 0; }
  uint64_t end() const { return empty() ? address : address + (rows - 1) * pitch + row_bytes; }
};

// A byte that is in both. Where their pitches differ, only the first thousand rows are searched.
std::optional<uint64_t> CommonByte(const Footprint& a, const Footprint& b);

}  // namespace cudaguard
