#include "instrument/device/cells.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace cudaguard::instrument {
namespace {

TEST(Stamp, GivesBackWhatWasPutIn) {
  std::mt19937 random(3);
  for (int round = 0; round < 1000; ++round) {
    const uint32_t time = random() % (Stamp::kLastEpoch << kWarpTimeBits), thread = random() % 1024;
    const uint32_t site = random() % 65536, value = random() % 65536;
    const Stamp stamp(time, thread, site, value, Stamp::kAgreed);
    ASSERT_EQ(std::tuple(stamp.time(), stamp.thread(), stamp.site(), stamp.value()),
              std::tuple(time, thread, site, value));
    ASSERT_FALSE(stamp.Is(Stamp::kAsynchronous));
  }
}

TEST(Conflict, NeedsTwoThreadsWithNoBarrierOfTheirsBetween) {
  const auto at = [](uint32_t barriers, uint32_t warp_syncs, uint32_t thread) {
    return Stamp(barriers << kWarpTimeBits | warp_syncs, thread, 0, 0, 0);
  };
  EXPECT_EQ(Conflict(at(1, 0, 5), at(1, 0, 5)), Verdict::kFine);
  EXPECT_EQ(Conflict(at(1, 0, 5), at(2, 0, 40)), Verdict::kFine);
  EXPECT_EQ(Conflict(at(1, 0, 5), at(1, 1, 6)), Verdict::kFine);
  EXPECT_EQ(Conflict(at(1, 0, 5), at(1, 0, 6)), Verdict::kRaceInWarp);
  EXPECT_EQ(Conflict(at(1, 0, 5), at(1, 1, 40)), Verdict::kRace);
}

}  // namespace
}  // namespace cudaguard::instrument
