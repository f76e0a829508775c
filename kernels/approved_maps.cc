#include "kernels/approved_maps.h"

#include <algorithm>

#include "instrument/device/kernel_layout.h"
#include "instrument/device/tensor_map.h"

namespace cudaguard {

std::optional<MapMeasures> MeasureMap(const MapWords& words) {
  using namespace instrument::tensor_map;
  const auto word = [&](size_t index) { return words[index]; };
  const uint32_t format = words[kFormat];
  const uint32_t rank = (format >> kRankShift & 7) + 1;
  const uint64_t element = ElementBytes(format);
  const bool is_im2col = (format & kIsIm2col) != 0;
  if (element == 0 || rank > instrument::kMostTensorRank ||
      (format & kNotTiledOrInterleaved & ~kIsIm2col) != 0)
    return std::nullopt;
  __uint128_t tensor = element;
  uint64_t box = is_im2col ? element * (words[kPixels] % kMostPixels + 1) : element;
  for (uint32_t i = 0; i < rank; ++i) {
    tensor += __uint128_t{words[kSizes + i]} * StrideBytes(word, element, i);
    // Steps too are stored less one.
    const uint32_t step = is_im2col ? 0 : words[kSteps] >> 3 * i & 7;
    if (i == 0 || !is_im2col) box *= BoxSize(word, words[kSteps], i) / (step + 1) + 1;
  }
  return MapMeasures{instrument::MapKind(static_cast<int>(rank), is_im2col),
                     static_cast<uint64_t>(std::min<__uint128_t>(tensor, UINT64_MAX)), box};
}

instrument::ApprovedMaps ApproveMaps(std::span<const MapAtLaunch> maps, uint8_t kind,
                                     uint32_t shared_bytes) {
  instrument::ApprovedMaps longest, run;
  for (const MapAtLaunch& map : maps) {
    if (map.measures.kind != kind) continue;
    if (!map.fits || map.measures.box_bytes > shared_bytes) {
      run = {};
      continue;
    }
    if (run.bytes == 0) run = {.offset = map.offset, .shifted_highest = UINT64_MAX};
    run.bytes = map.offset + 1 - run.offset;
    run.shifted_highest = std::min(run.shifted_highest, (shared_bytes - map.measures.box_bytes)
                                                            << instrument::kSharedLimitShift);
    if (run.bytes > longest.bytes) longest = run;
  }
  return longest;
}

}  // namespace cudaguard
