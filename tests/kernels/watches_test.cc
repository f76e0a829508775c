#include "kernels/watches.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "kernels/sampling.h"

namespace cudaguard {
namespace {

TEST(Watches, NarrowBoundsLeaveOutEveryUnwrittenByteAndAddNone) {
  std::mt19937 random(6);
  for (int round = 0; round < 2000; ++round) {
    const Place place = {.begin = 1000, .end = 1002 + random() % 50};
    const uint64_t first = place.begin + random() % (place.end - place.begin);
    const uint64_t last = first + 1 + random() % (place.end - first);
    Watches watches;
    ASSERT_EQ(watches.WatchUnwritten(place, place.begin + random() % 50, {first, last}, 0), 0);
    const auto [begin, end] = watches.Narrow(0, {place.begin, place.end});
    ASSERT_TRUE(begin >= place.begin && end <= place.end) << round;
    ASSERT_TRUE(begin == end || end <= first || begin >= last) << round;
    ASSERT_EQ(watches.Narrow(0, {5, 9}).end, 9);
  }
}

TEST(Sampling, TakesEverRarerLaunchesAndMovesItsBlock) {
  const instrument::KernelLayout kernel{.sampled_checks = instrument::Sample::kRaces};
  std::set<uint32_t> blocks;
  for (uint64_t count = 1; count <= 1024; ++count) {
    const instrument::Sample sample = ChooseSample(kernel, {.grid = {1000, 1, 1}}, count);
    if (sample.checks != 0) blocks.insert(sample.block);
  }
  EXPECT_EQ(blocks.size(), 6);
  EXPECT_LT(*blocks.rbegin(), 1000);
}

}  // namespace
}  // namespace cudaguard
