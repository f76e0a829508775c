// Small allocations of one device that share pages, between redzones. Not thread-safe.
#pragma once

#include <cuda.h>

#include <optional>

#include "allocator/extent_heap.h"
#include "allocator/layout.h"

namespace cudaguard {

class PackedPool {
 public:
  // The address of a slot of PackedLayout(request). Every request has the same alignment.
  std::optional<uint64_t> Take(CUdevice device, const Request& request);
  void Give(Extent slot);
  // Whether a slot may hold what an earlier allocation left there.
  bool has_recycled() const { return has_recycled_; }

 private:
  ExtentHeap heap_;
  bool has_recycled_ = false;
  uint64_t chunk_overhead_ = 0;  // Bytes of each chunk that are not in the heap.
};

}  // namespace cudaguard
