#include "instrument/device/tensor_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace cudaguard::instrument {
namespace {

TEST(ReachOfBox, EndsAtTheLastElementThatIsInBothBoxAndTensor) {
  constexpr uint32_t kFloat64 = 9;
  std::mt19937_64 random(2);
  for (int round = 0; round < 3000; ++round) {
    const uint32_t rank = 1 + random() % kMostTensorRank;
    std::array<uint32_t, 16> words{0, 0, (rank - 1) << 4 | kFloat64 << 7};
    int32_t corner[kMostTensorRank] = {};
    uint64_t wanted = 8;
    bool is_empty = false;
    for (uint32_t i = 0; i < rank; ++i) {
      const auto size = static_cast<int32_t>(1 + random() % 300),
                 box = static_cast<int32_t>(1 + random() % 256);
      const uint64_t stride = i == 0 ? 8 : random() % (uint64_t{1} << 36) * 16;
      corner[i] = static_cast<int32_t>(random() % 340) - 60;
      words[8 + i] = size - 1;
      words[i == 0 ? 13 : 14] |= static_cast<uint32_t>(box - 1) << (i == 0 ? 24 : 8 * (i - 1));
      if (i != 0) {
        words[2 + i] = stride >> 4;
        words[7] |= stride >> 36 << 4 * (i - 1);
      }
      int32_t last = -1;
      for (int32_t at = std::max(corner[i], 0); at < corner[i] + box && at < size; ++at) last = at;
      is_empty |= last < 0;
      wanted += last * stride;
    }
    ASSERT_EQ(ReachOfBox([&](int i) { return words[i]; }, corner), is_empty ? 0 : wanted) << round;
  }
}

}  // namespace
}  // namespace cudaguard::instrument
