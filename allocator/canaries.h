// A byte pattern on both sides of each device allocation, which shows writes that no guard stops.
// Only kernels without inline checks can damage it, so it is painted just before the first of
// those that follows the allocation. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/mutex.h"
#include "shadow/allocation.h"

namespace cudaguard {

struct CanaryDamage {
  Allocation allocation;
  uint64_t first = 0;         // Address of the first changed byte.
  uint64_t bytes = 0;         // From there to the last one.
  bool reaches_edge = false;  // The write may have gone on past the canary.
  Sequence clean_at = 0;      // Launches up to here are innocent.
};

class Canaries {
 public:
  void Watch(const Allocation& allocation);
  // For a guarded slot's next tenant, which keeps the canaries if it lies just where the last did;
  // else they are forgotten. Returns which. They must have been checked since they were last used.
  bool HandOver(const Allocation& from, const Allocation& to);
  void Forget(const Allocation& allocation);

  // One memory read when nothing is new.
  void PaintNew();

  // Reads those canaries of `allocations` that were not found clean since `suspect`, and repairs
  // the damaged ones. Every launch up to `finished` has ended.
  std::vector<CanaryDamage> Check(std::span<const Allocation> allocations, Sequence suspect,
                                  Sequence finished);

 private:
  Mutex mutex_{LockRank::kCanaries};  // Held across the copies, so that the memory cannot go away
                                      // under them.
  std::atomic<bool> any_unpainted_ = false;
  absl::btree_set<uint64_t> unpainted_;
  absl::btree_map<uint64_t, Sequence> clean_at_;
};

Canaries& AllCanaries();

}  // namespace cudaguard
