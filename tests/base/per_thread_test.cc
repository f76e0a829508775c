#include "base/per_thread.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace cudaguard {
namespace {

struct Counted {
  static inline std::atomic<int> alive = 0;
  Counted() { ++alive; }
  ~Counted() { --alive; }
  int value = 0;
};

TEST(PerThread, OutlivesThreadLocalsAndEndsWithItsThread) {
  struct LateUser {
    int* seen;
    ~LateUser() { *seen = PerThread<Counted>().value; }
  };
  int seen = 0;
  std::thread([&] {
    static thread_local const LateUser user{&seen};
    PerThread<Counted>().value = 7;
  }).join();
  EXPECT_EQ(seen, 7);
  EXPECT_EQ(Counted::alive, 0);
}

TEST(VersionedCache, ComputesOnceForEachKeyAndVersion) {
  VersionedCache<int, int> cache;
  int calls = 0;
  const auto compute = [&] { return ++calls; };
  EXPECT_EQ(cache.Get(1, 10, compute), 1);
  EXPECT_EQ(cache.Get(1, 20, compute), 2);
  EXPECT_EQ(cache.Get(1, 10, compute), 1);
  EXPECT_EQ(cache.Get(2, 10, compute), 3);
}

}  // namespace
}  // namespace cudaguard
