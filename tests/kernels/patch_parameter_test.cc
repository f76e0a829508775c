#include "kernels/patch_parameter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace cudaguard {
namespace {

// As patched code goes through them.
bool Passes(const Intervals& intervals, uint64_t base) {
  bool fine = false;
  for (const instrument::Interval& interval : intervals) {
    fine = (base >= interval.lowest || fine) && base <= interval.highest;
  }
  return fine;
}

TEST(Intervals, PassJustTheAccessesWithinOneRoot) {
  constexpr uint64_t kStart = 1 << 20;
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<RootAtLaunch> roots(1 + random() % instrument::kMostRootsOfSite);
    for (RootAtLaunch& root : roots) {
      const uint64_t begin = kStart + random() % 100;
      if (&root == roots.data() || random() % 4 != 0)
        root.facts = {begin, begin + 1 + random() % 40};
    }
    const int32_t low = static_cast<int32_t>(random() % 32) - 16, high = low + 4;
    const Intervals intervals = IntervalsOf({0, 0, low, high}, roots);
    ASSERT_EQ(intervals.size(), roots.size());
    for (uint64_t base = kStart - 30; base < kStart + 170; ++base) {
      ASSERT_EQ(Passes(intervals, base), std::ranges::any_of(roots, [&](const RootAtLaunch& root) {
                  return base + low >= root.facts.begin && base + high <= root.facts.end;
                }));
    }
  }
}

TEST(Intervals, LetUnknownMemoryPassButNotAnInvalidPointer) {
  const RootAtLaunch unknown{}, invalid{.is_invalid = true};
  EXPECT_TRUE(Passes(IntervalsOf({0, 1, 0, 4}, {&unknown, 1}), 0x7000'0000'0000));
  EXPECT_FALSE(Passes(IntervalsOf({0, 1, 0, 4}, {&invalid, 1}), 0));
}

}  // namespace
}  // namespace cudaguard
