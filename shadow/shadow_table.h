// Maps an address to the allocation it belongs to, live or recently freed.
//
// There are two layers, each of disjoint regions: what the driver handed out, and the pool blocks
// inside that. Lookups return copies, because another thread may free at any time.
// Locking: thread-safe. The lock is never held across a CUDA call or an unwind.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "shadow/allocation.h"
#include "shadow/use.h"

namespace cudaguard {

// Mirrors the table elsewhere. Called under the table's lock: no CUDA calls, no calls back.
class ShadowObserver {
 public:
  virtual ~ShadowObserver() = default;
  virtual void OnInsert(const Allocation& allocation) = 0;
  virtual void OnFree(const Allocation& allocation) = 0;
  // The range is no longer known: it is about to be reused, or went back to the driver or pool.
  virtual void OnErase(const Allocation& allocation) = 0;
};

class ShadowTable {
 public:
  // Erases whatever the new region overlaps in its layer, with the blocks inside.
  void Insert(const Allocation& allocation);

  // Marks the live allocation or pool block that starts at `address` as freed, and returns it.
  // It stays in the table until it is erased or overlapped. A freed pool's blocks are erased.
  std::optional<Allocation> MarkFreed(uint64_t address, StackId stack);
  std::optional<Allocation> MarkBlockFreed(uint64_t address, StackId stack);

  // Does nothing if `allocation` has been replaced meanwhile.
  void Erase(const Allocation& allocation);

  // The pool block, or else the allocation, whose region holds `address`.
  std::optional<Allocation> Find(uint64_t address) const;
  // The same, ignoring pool blocks.
  std::optional<Allocation> FindOuter(uint64_t address) const;

  // Fills in the place of each use. Takes no lock for addresses that this thread has asked about
  // since the table last changed.
  void Locate(std::span<Use> uses) const;
  // These three keep Allocation::unwritten up to date. A range may span several pool blocks.
  void NoteWritten(uint64_t begin, uint64_t end);
  void SetUnwritten(const Place& place, Unwritten unwritten);
  void NoteExported(uint64_t address);
  bool has_blocks() const { return has_blocks_.load(std::memory_order_relaxed); }
  // For when something may have written anywhere. Takes no lock.
  void CountAllAsWritten() { all_written_at_.store(NextSequence(), std::memory_order_relaxed); }
  // What holds now of a place that was just located.
  Unwritten UnwrittenOf(const Place& place) const {
    const bool holds =
        !place.freed && place.identity > all_written_at_.load(std::memory_order_relaxed);
    return holds ? place.unwritten : Unwritten();
  }

  // A quick test that rules out most numbers that are no pointers. Takes no lock.
  bool MayHold(uint64_t address) const {
    return address >= lowest_.load(std::memory_order_relaxed) &&
           address < highest_.load(std::memory_order_relaxed);
  }

  // Both leave out pool blocks, and are in address order. `wanted` runs under the lock.
  std::vector<Allocation> Select(absl::FunctionRef<bool(const Allocation&)> wanted) const;
  std::vector<Allocation> Overlapping(uint64_t begin, uint64_t end) const;

  // Replaces what overlaps [begin, end) with `pieces`, keeping the pool blocks that lie in them.
  void Reshape(uint64_t begin, uint64_t end, std::span<const Allocation> pieces);

  // Changes with every change to the table, and is never 0. Takes no lock.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

  // First tells `observer` of everything present. There is one observer at most.
  void Observe(ShadowObserver* observer);

 private:
  // By region_begin(). With the records inline, a node would hold only three.
  using Layer = absl::btree_map<uint64_t, std::unique_ptr<Allocation>>;

  Layer& LayerOf(const Allocation& allocation);
  Place PlaceOf(uint64_t address) const;
  void Add(const Allocation& allocation);
  void Announce(const Allocation& allocation);
  std::optional<Allocation> MarkFreedIn(Layer& layer, uint64_t address, StackId stack);
  void EraseOverlapping(Layer& layer, uint64_t begin, uint64_t end);

  mutable Mutex mutex_{LockRank::kShadowTable};
  Layer allocations_;
  Layer blocks_;
  ShadowObserver* observer_ = nullptr;
  std::atomic<uint64_t> version_ = 1;
  std::atomic<bool> has_blocks_ = false;  // Or has had.
  std::atomic<Sequence> all_written_at_ = 0;
  std::atomic<uint64_t> lowest_ = UINT64_MAX;  // These two span every region there has been.
  std::atomic<uint64_t> highest_ = 0;
};

ShadowTable& Shadow();

}  // namespace cudaguard
