#include "kernels/approved_maps.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "instrument/device/kernel_layout.h"
#include "instrument/device/tensor_map.h"

namespace cudaguard {
namespace {

using instrument::ApprovedMaps;
using instrument::MapKind;
using namespace instrument::tensor_map;

TEST(MeasureMap, AnIm2colBoxIsARowOfChannelsForEachPixel) {
  // 64 images of 56 by 56 pixels with 64 floats each, in boxes of 256 pixels and 32 channels.
  const MapWords words = {0,  0,  0x563c3, 0x10, 0x380, 0xc400,          0xc400,    0,
                          63, 55, 55,      0,    63,    31 << 24 | 0x48, 0x3ff03ff, 255};
  const MapMeasures measures = MeasureMap(words).value_or(MapMeasures());
  EXPECT_EQ(measures.kind, MapKind(5, true));
  EXPECT_EQ(measures.tensor_bytes, 64 * 56 * 56 * 64 * 4);
  EXPECT_EQ(measures.box_bytes, 256 * 32 * 4);
}

TEST(MeasureMap, ATensorEndsWithItsLastBoxAndABoxHasEveryStepthRow) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    MapWords words;
    for (uint32_t& word : words) word = random();
    const uint32_t rank = random() % instrument::kMostTensorRank + 1;
    words[kFormat] = (rank - 1) << kRankShift | 2 << kTypeShift;
    words[kSteps] &= ~7U;
    int32_t last[instrument::kMostTensorRank] = {};
    uint64_t box = 4 * uint64_t{(words[kSteps] >> 24) + 1};
    for (uint32_t i = 0; i < rank; ++i) {
      last[i] = static_cast<int32_t>(words[kSizes + i] %= 1000);
      if (i == 0) continue;
      uint64_t rows = 0;
      for (uint32_t row = 0; row <= (words[kBoxSizes] >> 8 * (i - 1) & 0xff);
           row += (words[kSteps] >> 3 * i & 7) + 1)
        ++rows;
      box *= rows;
    }
    const MapMeasures measures = MeasureMap(words).value_or(MapMeasures());
    words[kSteps] &= ~kAllSteps;
    ASSERT_EQ(measures.tensor_bytes,
              instrument::ReachOfBox([&](size_t i) { return words[i]; }, last));
    ASSERT_EQ(measures.box_bytes, box);
  }
}

TEST(MeasureMap, GivesUpOnInterleavedMapsAndTooManyDimensions) {
  EXPECT_FALSE(MeasureMap({0, 0, 0x800}));
  EXPECT_FALSE(MeasureMap({0, 0, 5 << kRankShift}));
}

TEST(ApproveMaps, NeverCoversAMapOrABoxThatDoesNotFit) {
  constexpr uint32_t kShared = 1000;
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::vector<MapAtLaunch> maps;
    for (uint32_t offset = 48; offset < 500; offset += kMapAlignment) {
      const auto kind = static_cast<uint8_t>(random() % 2);
      maps.push_back({offset, {kind, 0, random() % 1200}, random() % 4 != 0});
    }
    const ApprovedMaps approved = ApproveMaps(maps, 1, kShared);
    const uint64_t highest = approved.shifted_highest >> instrument::kSharedLimitShift;
    bool any_fits = false;
    for (const MapAtLaunch& map : maps) {
      if (map.measures.kind != 1) continue;
      any_fits |= map.fits && map.measures.box_bytes <= kShared;
      if (map.offset - approved.offset >= approved.bytes) continue;
      ASSERT_TRUE(map.fits);
      ASSERT_LE(highest + map.measures.box_bytes, kShared);
    }
    ASSERT_EQ(approved.bytes != 0, any_fits);
  }
}

}  // namespace
}  // namespace cudaguard
