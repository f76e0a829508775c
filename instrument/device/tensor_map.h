// How far a tensor copy reaches in global memory. It runs on the device, and on the host in tests.
//
// A map's fields lie where ptxas compiles tensormap.replace to store them.
#pragma once

#include <cstdint>

#include "instrument/device/portable.h"

namespace cudaguard::instrument {

inline constexpr int kMostTensorRank = 5;

namespace tensor_map {
// Its words.
inline constexpr int kFormat = 2, kStrides = 3, kStrideTops = 7, kSizes = 8, kSteps = 13,
                     kBoxSizes = 14, kPixels = 15;
// Bit 1 is set in the maps that cuDNN makes, whose fields are the same.
inline constexpr uint32_t kNotTiledOrInterleaved = 0x180d, kIsIm2col = 1, kAllSteps = 0x7fff;
// A digit for each type that fills whole bytes, from the right.
inline constexpr uint64_t kBytesByType = 0x28442884421;
inline constexpr int kMostPixels = 1024;
inline constexpr int kRankShift = 4, kTypeShift = 7;  // In kFormat.

// 0 for a type that does not fill whole bytes.
CUDAGUARD_DEVICE uint64_t ElementBytes(uint32_t format) {
  return kBytesByType >> 4 * (format >> kTypeShift & 15) & 15;
}

// Less one, as all sizes are stored. `word(i)` reads 32 bits of the map.
template <typename Word>
CUDAGUARD_DEVICE uint32_t BoxSize(const Word& word, uint32_t steps, uint32_t dimension) {
  return dimension == 0 ? steps >> 24 : word(kBoxSizes) >> 8 * (dimension - 1) & 0xff;
}

template <typename Word>
CUDAGUARD_DEVICE uint64_t StrideBytes(const Word& word, uint64_t element, uint32_t dimension) {
  if (dimension == 0) return element;
  const uint64_t top = word(kStrideTops) >> 4 * (dimension - 1) & 15;
  return (top << 32 | word(kStrides + dimension - 1)) << 4;
}
}  // namespace tensor_map

// The bytes from the tensor's start to the end of the box at `corner`. 0 if the box lies outside
// the tensor, or the map is of a kind that we cannot measure.
template <typename Word>
CUDAGUARD_DEVICE uint64_t ReachOfBox(const Word& word, const int32_t (&corner)[kMostTensorRank]) {
  using namespace tensor_map;
  const uint32_t format = word(kFormat), steps = word(kSteps);
  const uint32_t last_dimension = format >> kRankShift & 7;
  const uint64_t element = ElementBytes(format);
  if (element == 0 || (format & kNotTiledOrInterleaved) != 0 || (steps & kAllSteps) != 0) return 0;
  uint64_t reach = element;
  for (uint32_t i = 0; i < kMostTensorRank && i <= last_dimension; ++i) {
    const int64_t box = BoxSize(word, steps, i);
    const int64_t size = word(kSizes + i);
    const int64_t last = corner[i] + box < size ? corner[i] + box : size;
    if (last < 0 || corner[i] > size) return 0;
    reach += last * StrideBytes(word, element, i);
  }
  return reach;
}

}  // namespace cudaguard::instrument
