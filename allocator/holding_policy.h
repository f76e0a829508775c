// How much freed memory stays mapped. Unmapping makes a late use fault, but costs about 100 us with
// the mapping of the next slot, so it gets a share of the time. A program that allocates faster
// than that is churning: its slots are kept for reuse, as a caching allocator's would be.
// Not thread-safe.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/time_budget.h"

namespace cudaguard {

class HoldingPolicy {
 public:
  using Clock = TimeBudget::Clock;

  explicit HoldingPolicy(uint64_t quarantine_bytes) : quarantine_bytes_(quarantine_bytes) {}

  struct Slot {
    uint64_t bytes;
    uint64_t needed_bytes;  // By its allocation.
  };

  void SlotTaken(Slot slot, Clock::time_point now) {
    live_bytes_ += slot.bytes;
    needed_bytes_ += slot.needed_bytes;
    peak_bytes_ = std::max(peak_bytes_, needed_bytes_);
    if (!budget_.Available(now)) churning_until_ = now + kCalmAfter;
  }
  void SlotFreed(Slot slot) {
    live_bytes_ -= slot.bytes;
    needed_bytes_ -= slot.needed_bytes;
  }

  bool ShouldUnmap(uint64_t bytes, Clock::time_point now) {
    return budget_.Available(now) || bytes > Capacity(now);
  }
  void Unmapped(Clock::duration time) { budget_.Spend(time * kCostPerUnmap); }

  // Only once the quarantine is full, so that the recently freed stay freed.
  bool ShouldReuse(uint64_t held_bytes, uint64_t bytes) const {
    return held_bytes + bytes > quarantine_bytes_;
  }

  bool IsChurning(Clock::time_point now) const { return now < churning_until_; }

  // The most bytes to hold.
  uint64_t Capacity(Clock::time_point now) const {
    const uint64_t all_slots = IsChurning(now) ? peak_bytes_ + peak_bytes_ / 3 : 0;
    return quarantine_bytes_ + all_slots - std::min(all_slots, live_bytes_);
  }

 private:
  static constexpr int kCostPerUnmap = 3;
  static constexpr std::chrono::milliseconds kCalmAfter{300};

  uint64_t quarantine_bytes_;
  TimeBudget budget_{std::chrono::milliseconds(30), 3};
  uint64_t live_bytes_ = 0;
  uint64_t needed_bytes_ = 0;
  uint64_t peak_bytes_ = 0;  // Of those needed.
  Clock::time_point churning_until_;
};

}  // namespace cudaguard
