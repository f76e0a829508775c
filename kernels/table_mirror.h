// Keeps the bounds table that kernels read in step with the shadow table.
//
// Locking: thread-safe. Its lock is taken under the shadow table's, and is a leaf.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "base/mutex.h"
#include "instrument/device/bounds_table.h"
#include "shadow/shadow_table.h"

namespace cudaguard {

class TableMirror : public ShadowObserver {
 public:
  struct Changes {
    std::vector<instrument::BoundsTable::ByteRange> ranges;
    uint64_t version;
  };

  void OnInsert(const Allocation& allocation) override;
  void OnFree(const Allocation& allocation) override;
  void OnErase(const Allocation& allocation) override;

  std::byte* data() const { return table_.data(); }
  size_t capacity() const { return table_.capacity(); }
  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  // The same, ignoring pool blocks.
  uint64_t outer_version() const { return outer_version_.load(std::memory_order_relaxed); }
  Changes ChangesSince(uint64_t version) const;

  // The allocation or pool block of [begin, end) that a launch at `sequence` saw. The host runs
  // ahead of the device, so the shadow table may have moved on.
  std::optional<Allocation> Recall(uint64_t begin, uint64_t end, Sequence sequence) const;

  void NoteMappedAfter(const Allocation& allocation, uint32_t bytes);
  // Whether a checked kernel, which has its own report, wrote beside the allocation.
  bool WasWrittenOutside(const Allocation& allocation) const;
  void NoteWrittenOutside(const Allocation& allocation);

  // In a forked child the table's pages may be missing, as they are pinned for the device.
  void Stop() { stopped_ = true; }

 private:
  void Publish(const Allocation& allocation);

  std::atomic<size_t> bytes_ = instrument::BoundsTable::kGrowthBytes;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<uint64_t> outer_version_ = 0;
  bool stopped_ = false;
  mutable Mutex mutex_{LockRank::kTableMirror};
  instrument::BoundsTable table_;
  std::set<Sequence> written_outside_;
  std::deque<Allocation> erased_;  // The latest last.
};

// Starts on first use, so a program without checked kernels pays nothing.
TableMirror& Mirror();

}  // namespace cudaguard
