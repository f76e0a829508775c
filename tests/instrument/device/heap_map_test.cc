#include "instrument/device/heap_map.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

namespace cudaguard::instrument {
namespace {

struct HostMemory {
  static uint64_t Read(uint64_t address, bool /*coherent*/) {
    return *reinterpret_cast<uint64_t*>(address);
  }
  static void Write(uint64_t address, uint64_t value) {
    *reinterpret_cast<uint64_t*>(address) = value;
  }
};
using Map = HeapMap<HostMemory>;

constexpr uint64_t kEntries = 1 << 16, kHeapBytes = Map::HeapCoveredBy(kEntries);
// The heap lies across a place where the entries' short addresses wrap around.
constexpr uint64_t kHeap = (uint64_t{5} << 36) - kHeapBytes / 2 + 48;

class HeapMapTest : public testing::Test {
 protected:
  std::vector<uint64_t> memory_ = std::vector<uint64_t>(Map::BytesFor(kEntries) / sizeof(uint64_t));
  const Map map_{reinterpret_cast<uint64_t>(memory_.data()), kEntries};
};

TEST_F(HeapMapTest, FindsJustTheLiveBlocksHoweverMemoryIsReused) {
  std::mt19937_64 random(1);
  std::map<uint64_t, uint64_t> begin_by_end;
  for (int step = 0; step < 20000; ++step) {
    const uint64_t size = 1 + random() % (uint64_t{1} << random() % 18);
    const uint64_t begin = kHeap + random() % (kHeapBytes - size) / 16 * 16;
    for (auto old = begin_by_end.upper_bound(begin);
         old != begin_by_end.end() && old->second < begin + size; old = begin_by_end.erase(old))
      map_.Remove({old->second, old->first}, false);
    map_.Add(begin, size);
    begin_by_end[begin + size] = begin;
    for (const uint64_t address :
         {begin - 1, begin, begin + size - 1, begin + size, kHeap + random() % kHeapBytes}) {
      const auto wanted = begin_by_end.upper_bound(address);
      const HeapBlock found = map_.Find(address, false);
      if (wanted == begin_by_end.end() || wanted->second > address) {
        ASSERT_TRUE(found.is_freed || found.bounds.end == 0) << step;
        continue;
      }
      ASSERT_FALSE(found.is_freed) << step;
      ASSERT_EQ(found.bounds.begin, wanted->second) << step;
      ASSERT_EQ(found.bounds.end, wanted->first) << step;
    }
  }
}

TEST_F(HeapMapTest, RemembersAFreedBlockUnlessToldToForget) {
  for (const uint64_t size : {5, 700, 40000}) {
    map_.Add(kHeap, size);
    map_.Remove({kHeap, kHeap + size}, false);
    EXPECT_TRUE(map_.Find(kHeap + size - 1, false).is_freed);
    map_.Remove({kHeap, kHeap + size}, true);
    EXPECT_EQ(map_.Find(kHeap + size - 1, false).bounds.end, 0);
  }
}

}  // namespace
}  // namespace cudaguard::instrument
