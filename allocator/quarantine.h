// Freed allocations that are not yet reused, oldest first. It only keeps the books: the caller
// releases whatever comes out. Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "shadow/allocation.h"

namespace cudaguard {

class QuarantineQueue {
 public:
  QuarantineQueue(uint64_t most_bytes, uint64_t most_entries)
      : most_bytes_(most_bytes), most_entries_(most_entries) {}

  // `bytes` is the memory that `freed` keeps in use. Returns what no longer fits.
  std::vector<Allocation> Push(const Allocation& freed, uint64_t bytes);

  // A guarded slot of exactly `bytes` that is about to fall out anyway.
  std::optional<Allocation> TakeSlot(int device, uint64_t bytes);

  std::vector<Allocation> TakeIf(absl::FunctionRef<bool(const Allocation&)> wanted);

  uint64_t DeviceBytes(int device) const;

 private:
  struct Entry {
    Allocation allocation;
    uint64_t bytes;
  };

  void Count(const Entry& entry, int sign);

  uint64_t most_bytes_;
  uint64_t most_entries_;
  std::deque<Entry> entries_;
  uint64_t bytes_ = 0;
  std::map<int, uint64_t> device_bytes_;
};

}  // namespace cudaguard
