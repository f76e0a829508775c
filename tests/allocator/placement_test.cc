#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "allocator/extent_heap.h"
#include "allocator/holding_policy.h"
#include "allocator/layout.h"
#include "allocator/quarantine.h"
#include "base/time_budget.h"

namespace cudaguard {
namespace {

constexpr uint64_t kGranule = 2 << 20;

Request RandomRequest(std::mt19937_64& random) {
  return {.size = 1 + random() % (uint64_t{1} << random() % 36),
          .pad = random() % 2 == 0 ? 0 : random() % 100000,
          .alignment = uint64_t{16} << random() % 9};
}

TEST(GuardedLayout, IsAlignedAndFlushAtTheChosenEnd) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 10000; ++round) {
    const Request request = RandomRequest(random);
    const SlotLayout layout = GuardedLayout(request, kGranule, GuardSide::kEnd);
    const uint64_t end = layout.offset + request.size + request.pad;
    ASSERT_EQ(layout.offset % request.alignment, 0);
    ASSERT_EQ(layout.bytes % kGranule, 0);
    ASSERT_LT(layout.offset, kGranule);
    ASSERT_LE(end, layout.bytes);
    ASSERT_LT(layout.bytes - end, request.alignment);
    ASSERT_EQ(
        GuardedLayout({request.size, 0, request.alignment}, kGranule, GuardSide::kStart).offset, 0);
  }
}

TEST(PackedLayout, KeepsTheNextSlotAlignedAndLeavesRedzones) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 10000; ++round) {
    const Request request = RandomRequest(random);
    const SlotLayout layout = PackedLayout(request);
    ASSERT_EQ(layout.bytes % request.alignment, 0);
    ASSERT_GE(layout.bytes - layout.offset - request.size,
              std::max(request.pad, kLeastRedzoneAfter));
  }
  EXPECT_EQ(PackedLayout({.size = 100, .alignment = 512}).bytes, 512)
      << "no more than the driver takes";
}

TEST(ExtentHeap, NeverOverlapsAndCoalescesBackToOneExtent) {
  std::mt19937_64 random(3);
  constexpr Extent kWhole{1000, 1 << 16};
  ExtentHeap heap;
  heap.Give(kWhole);
  std::map<uint64_t, uint64_t> taken;
  for (int round = 0; round < 20000; ++round) {
    const uint64_t bytes = 1 + random() % 700;
    if (const auto address = random() % 5 < 3 ? heap.Take(bytes) : std::nullopt) {
      const auto next = taken.lower_bound(*address);
      ASSERT_LE(*address + bytes,
                next != taken.end() ? next->first : kWhole.address + kWhole.bytes);
      ASSERT_GE(*address, next != taken.begin() ? std::prev(next)->first + std::prev(next)->second
                                                : kWhole.address);
      taken[*address] = bytes;
    } else if (!taken.empty()) {
      const auto victim =
          taken.extract(std::next(taken.begin(), static_cast<int>(random() % taken.size())));
      heap.Give({victim.key(), victim.mapped()});
    }
  }
  Extent last;
  for (const auto& [address, bytes] : taken) last = heap.Give({address, bytes});
  EXPECT_EQ(last, kWhole);
}

Allocation Slot(uint64_t address) {
  return {.address = address, .size = 1, .tier = Tier::kGuarded};
}

TEST(QuarantineQueue, GivesUpTheOldestFirst) {
  QuarantineQueue queue;
  for (const uint64_t address : {1, 2, 3, 4}) queue.Push(Slot(address), address == 2 ? 20 : 10);
  EXPECT_EQ(queue.Shrink(40, 100).at(0).address, 1);
  EXPECT_FALSE(queue.TakeSlot({1, 10, 10})) << "another device";
  EXPECT_FALSE(queue.TakeSlot({0, 15, 15})) << "another size";
  EXPECT_EQ(queue.TakeSlot({0, 10, 10})->address, 3);
  EXPECT_EQ(queue.DeviceBytes(0), 30);
  EXPECT_EQ(queue.Shrink(100, 1).at(0).address, 2);
}

TEST(QuarantineQueue, GivesTheOldestOfTheSmallestSlotsThatFit) {
  std::mt19937_64 random(4);
  QuarantineQueue queue;
  std::set<std::tuple<uint64_t, uint64_t, int>> held;  // Bytes, address and device.
  for (uint64_t address = 1; address < 5000; ++address) {
    const auto device = static_cast<int16_t>(random() % 3);
    const uint64_t bytes = 1 + random() % 20, most = bytes + random() % 5;
    if (random() % 2 == 0) {
      queue.Push({.address = address, .size = 1, .device = device, .tier = Tier::kGuarded}, bytes);
      held.emplace(bytes, address, device);
      continue;
    }
    const auto best = std::ranges::find_if(held, [&](const auto& slot) {
      return std::get<0>(slot) >= bytes && std::get<0>(slot) <= most && std::get<2>(slot) == device;
    });
    ASSERT_EQ(queue.HasSlot({device, bytes, most}), best != held.end());
    if (best == held.end()) continue;
    ASSERT_EQ(queue.TakeSlot({device, bytes, most})->address, std::get<1>(*best));
    held.erase(best);
  }
}

TEST(QuarantineQueue, PrefersASlotThatHeldTheSameSizeIfItWillDo) {
  QuarantineQueue queue;
  for (const uint64_t size : {5, 7, 9})
    queue.Push({.address = size, .size = size, .tier = Tier::kGuarded}, size == 9 ? 30 : 10);
  EXPECT_EQ(queue.TakeSlot({0, 10, 20, 7})->address, 7);
  EXPECT_EQ(queue.TakeSlot({0, 10, 20, 9})->address, 5);
}

// How many of `sizes` find no slot in the last of some rounds, each of which holds all at once.
int MissesInSteadyState(QuarantineQueue& queue, const std::vector<uint64_t>& sizes,
                        uint64_t capacity, int rounds) {
  int misses = 0;
  for (int round = 0; round < rounds; ++round) {
    misses = 0;
    for (const uint64_t bytes : sizes) misses += queue.TakeSlot({0, bytes, bytes}) ? 0 : 1;
    for (const uint64_t bytes : sizes) {
      queue.Push(Slot(bytes), bytes);
      while (queue.bytes() > capacity) queue.TakeSpare();
    }
  }
  return misses;
}

TEST(QuarantineQueue, LoopThatOutgrowsItMissesOnlyItsLargestSlot) {
  QuarantineQueue queue;
  EXPECT_EQ(MissesInSteadyState(queue, {1, 2, 3, 4, 5, 6, 100}, 105, 3), 1);
}

TEST(QuarantineQueue, SlotsOfAnEarlierLoopMakeRoomInTheEnd) {
  QuarantineQueue queue;
  MissesInSteadyState(queue, {1, 2, 3, 4, 5, 6}, 105, 1);
  EXPECT_EQ(MissesInSteadyState(queue, {100}, 105, 10000), 0);
}

TEST(QuarantineQueue, MemoryThatIsNeverReusedGoesBeforeAnySlot) {
  QuarantineQueue queue;
  queue.Push({.address = 1, .size = 1, .kind = MemoryKind::kPinned}, 1);
  queue.Push(Slot(2), 100);
  EXPECT_EQ(queue.TakeSpare().address, 1);
}

TEST(HoldingPolicy, KeepsMoreOnlyWhileTheProgramChurns) {
  using std::chrono::seconds;
  HoldingPolicy policy(10);
  const auto start = HoldingPolicy::Clock::now();
  policy.SlotTaken({300, 300}, start);
  policy.SlotFreed({300, 300});
  EXPECT_TRUE(policy.ShouldUnmap(5, start));
  policy.Unmapped(seconds(1));
  EXPECT_FALSE(policy.ShouldUnmap(5, start));
  EXPECT_EQ(policy.Capacity(start), 10) << "many frees alone are no churn";
  policy.SlotTaken({100, 100}, start);
  EXPECT_EQ(policy.Capacity(start), 10 + 400 - 100);
  EXPECT_EQ(policy.Capacity(start + seconds(1)), 10);
}

TEST(HoldingPolicy, SurplusOfALargerSlotComesOutOfWhatIsKept) {
  HoldingPolicy policy(10);
  const auto start = HoldingPolicy::Clock::now();
  policy.Unmapped(std::chrono::seconds(1));
  policy.SlotTaken({.bytes = 350, .needed_bytes = 300}, start);
  EXPECT_EQ(policy.Capacity(start), 10 + 400 - 350);
  policy.SlotTaken({.bytes = 200, .needed_bytes = 30}, start);
  EXPECT_EQ(policy.Capacity(start), 10);
}

TEST(TimeBudget, RefillsAtItsShareOfTheTime) {
  using std::chrono::milliseconds;
  TimeBudget budget(milliseconds(10), 5);
  const auto start = TimeBudget::Clock::now();
  EXPECT_TRUE(budget.Available(start));
  budget.Spend(milliseconds(15));
  EXPECT_FALSE(budget.Available(start + milliseconds(99)));
  EXPECT_TRUE(budget.Available(start + milliseconds(101)));
}

}  // namespace
}  // namespace cudaguard
