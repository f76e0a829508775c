// Freed allocations that are not yet reused, oldest first. It only keeps the books: the caller
// releases whatever comes out. Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "shadow/allocation.h"

namespace cudaguard {

struct SlotRequest {
  int device = 0;
  uint64_t least_bytes = 0;
  uint64_t most_bytes = 0;
  uint64_t preferred_size = 0;  // Of the allocation that it last held.
};

class QuarantineQueue {
 public:
  // `bytes` is the memory that `freed` keeps in use.
  void Push(const Allocation& freed, uint64_t bytes);

  // Takes the oldest until the rest fit.
  std::vector<Allocation> Shrink(uint64_t most_bytes, uint64_t most_entries);
  // The oldest guarded slot of the preferred kind, or else of the smallest that will do.
  std::optional<Allocation> TakeSlot(const SlotRequest& request);
  bool HasSlot(const SlotRequest& request) const { return FindSlot(request).has_value(); }
  // Removes the slot to evict: the oldest if it is long unused, else the largest, since a program
  // that repeats itself needs the oldest next. There must be an entry.
  Allocation TakeSpare();
  std::vector<Allocation> TakeIf(absl::FunctionRef<bool(const Allocation&)> wanted);

  uint64_t bytes() const { return bytes_; }
  uint64_t DeviceBytes(int device) const;

 private:
  struct Entry {
    Allocation allocation;
    uint64_t bytes;
  };

  std::optional<uint64_t> FindSlot(const SlotRequest& request) const;
  Allocation Take(uint64_t ticket);

  uint64_t last_ticket_ = 0;
  absl::btree_map<uint64_t, Entry> entries_;                      // By ticket.
  absl::btree_set<std::tuple<uint64_t, int, uint64_t>> slots_;    // Bytes, device and ticket.
  absl::btree_set<std::tuple<uint64_t, int, uint64_t>> by_size_;  // The same, with the size.
  uint64_t bytes_ = 0;
  std::map<int, uint64_t> device_bytes_;
};

}  // namespace cudaguard
