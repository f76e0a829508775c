// The one kind of lock in the core, and the order in which locks may be taken.
#pragma once

#include <chrono>
#include <cstdint>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

namespace cudaguard {

// A thread may take a lock only if it is further down this list than all that the thread holds.
// The sanitizer builds end the process at the first that is not.
enum class LockRank : uint8_t {
  kWatcher,
  kModuleParts,
  kCupti,
  kCaptures,
  kIpc,
  kFrameworkPools,
  kGraphs,
  kReplay,
  kStreamRaces,
  kCanarySchedule,
  kDeferredFrees,
  kPeerAccess,
  kMappedRanges,
  kMailbox,
  kAllocator,
  kCanaries,
  kContextRuntime,
  kPinnedTable,
  kKernelRegistry,
  kTimeline,
  kMappings,
  kSideChannel,
  kShadowTable,
  kTableMirror,
  kReporter,
  kSymbolizer,
  kStackDepot,
  kLeaf,  // No other lock is taken under it.
};

// The ranks of the locks that one thread holds.
class HeldLocks {
 public:
  bool MayTake(LockRank rank) const { return ranks_ < Bit(rank); }
  void Add(LockRank rank) { ranks_ |= Bit(rank); }
  void Remove(LockRank rank) { ranks_ &= ~Bit(rank); }

 private:
  static uint64_t Bit(LockRank rank) { return uint64_t{1} << static_cast<int>(rank); }

  uint64_t ranks_ = 0;
};

// The lower-case names are those that std::lock_guard, unique_lock and shared_lock call.
class ABSL_LOCKABLE Mutex {
 public:
  explicit Mutex(LockRank rank) : rank_(rank) {}

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION();
  void unlock() ABSL_UNLOCK_FUNCTION();
  void lock_shared() ABSL_SHARED_LOCK_FUNCTION();
  void unlock_shared() ABSL_UNLOCK_FUNCTION();

  // For the end of the process, when a thread that a signal interrupted may hold the lock for good.
  bool try_lock_for(std::chrono::nanoseconds patience) ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true);

 private:
  absl::Mutex mutex_;
  const LockRank rank_;
};

}  // namespace cudaguard
