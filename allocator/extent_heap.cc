#include "allocator/extent_heap.h"

namespace cudaguard {

std::optional<uint64_t> ExtentHeap::Take(uint64_t bytes) {
  const auto best = by_size_.lower_bound({bytes, 0});
  if (best == by_size_.end()) return std::nullopt;
  const Extent whole{best->second, best->first};
  Remove(whole);
  if (whole.bytes > bytes) Add({whole.address + bytes, whole.bytes - bytes});
  return whole.address;
}

Extent ExtentHeap::Give(Extent extent) {
  if (const auto next = by_address_.find(extent.address + extent.bytes);
      next != by_address_.end()) {
    extent.bytes += next->second;
    Remove({next->first, next->second});
  }
  if (auto previous = by_address_.lower_bound(extent.address); previous != by_address_.begin()) {
    --previous;
    if (previous->first + previous->second == extent.address) {
      extent = {previous->first, previous->second + extent.bytes};
      Remove({previous->first, previous->second});
    }
  }
  Add(extent);
  return extent;
}

void ExtentHeap::Add(Extent extent) {
  by_address_.emplace(extent.address, extent.bytes);
  by_size_.emplace(extent.bytes, extent.address);
}

void ExtentHeap::Remove(Extent extent) {
  by_address_.erase(extent.address);
  by_size_.erase({extent.bytes, extent.address});
}

}  // namespace cudaguard
