// What the host works out at each launch, so that a kernel tests an address by comparisons alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "instrument/device/abi.h"

namespace cudaguard::instrument {

// Stands for tests that the bytes from x + `low` to x + `high` are in a root's bounds.
struct Limit {
  uint32_t root = 0;  // Index into KernelLayout::root_offsets.
  int64_t low = 0;
  int64_t high = 0;
  // The tests all fail unless the root leaves this remainder.
  uint32_t alignment = 1;
  uint32_t remainder = 0;
  // If 0, x is an address. Else x is the root plus `scale` times a 32-bit index.
  uint32_t scale = 0;
  bool index_is_signed = false;

  bool sees_unwritten = true;  // If not, the bounds are not narrowed to the written bytes.
  bool operator==(const Limit&) const = default;
};

union LimitValues {
  struct {
    int64_t lowest, highest;
  } address;
  struct {
    uint32_t first, count;
  } index;
};

inline LimitValues Resolve(const Limit& limit, uint64_t root, RootBounds bounds) {
  const bool usable =
      bounds.begin < bounds.end && (root & (limit.alignment - 1)) == limit.remainder;
  if (!usable)
    return limit.scale == 0 ? LimitValues{.address = {1, 0}} : LimitValues{.index = {0, 0}};
  const int64_t lowest = static_cast<int64_t>(bounds.begin) - limit.low;
  const int64_t highest = static_cast<int64_t>(bounds.end) - limit.high;
  if (limit.scale == 0) return {.address = {lowest, highest}};

  const auto floor = [scale = int64_t{limit.scale}](uint64_t difference) {
    const auto bytes = static_cast<int64_t>(difference);
    return bytes / scale - (bytes % scale < 0);
  };
  const int64_t least = limit.index_is_signed ? INT32_MIN : 0;
  const int64_t first = std::max(-floor(root - lowest), least);
  const int64_t last = std::min(floor(highest - root), least + UINT32_MAX - 1);
  return {.index = {static_cast<uint32_t>(first),
                    static_cast<uint32_t>(std::max<int64_t>(last - first + 1, 0))}};
}

}  // namespace cudaguard::instrument
