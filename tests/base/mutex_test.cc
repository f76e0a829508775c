#include "base/mutex.h"

#include <gtest/gtest.h>

#include <chrono>
#include <mutex>
#include <thread>

namespace cudaguard {
namespace {

TEST(HeldLocks, AllowsOnlyRanksBelowAllThatAreHeld) {
  HeldLocks held;
  held.Add(LockRank::kGraphs);
  held.Add(LockRank::kTimeline);
  EXPECT_TRUE(held.MayTake(LockRank::kLeaf));
  EXPECT_FALSE(held.MayTake(LockRank::kTimeline));
  EXPECT_FALSE(held.MayTake(LockRank::kAllocator));
  held.Remove(LockRank::kTimeline);
  EXPECT_TRUE(held.MayTake(LockRank::kAllocator));
  EXPECT_FALSE(held.MayTake(LockRank::kWatcher));
}

TEST(Mutex, GivesUpOnALockThatStaysHeld) {
  Mutex mutex(LockRank::kLeaf);
  const auto can_take = [&] {
    bool taken = false;
    std::thread([&] {
      taken = std::unique_lock(mutex, std::chrono::milliseconds(2)).owns_lock();
    }).join();
    return taken;
  };
  std::unique_lock lock(mutex);
  EXPECT_FALSE(can_take());
  lock.unlock();
  EXPECT_TRUE(can_take());
}

TEST(Mutex, EndsTheProcessWhenTakenOutOfOrder) {
#ifndef CUDAGUARD_CHECK_LOCK_RANKS
  GTEST_SKIP() << "only the sanitizer builds check the order";
#endif
  Mutex outer(LockRank::kAllocator), inner(LockRank::kShadowTable);
  const std::lock_guard lock(inner);
  EXPECT_DEATH(outer.lock(), "out of order");
}

}  // namespace
}  // namespace cudaguard
