#include "calls/mapped_memory.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/immortal.h"
#include "base/mutex.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

struct Reshaping {
  Mutex mutex{LockRank::kMappedRanges};
};

// Widens `allocation` over the live ranges of its kind within `reach` bytes, and enters it.
Allocation Merge(Allocation allocation, uint64_t reach) {
  allocation.context = nullptr;
  const std::lock_guard lock(Immortal<Reshaping>().mutex);
  for (const Allocation& other :
       Shadow().Overlapping(allocation.address - reach, allocation.end() + reach)) {
    if (other.kind != allocation.kind || other.freed()) continue;
    const uint64_t end = std::max(allocation.end(), other.end());
    allocation.address = std::min(allocation.address, other.address);
    allocation.size = end - allocation.address;
  }
  Shadow().Reshape(allocation.address, allocation.end(), {&allocation, 1});
  return allocation;
}

Allocation PartOf(Allocation whole, uint64_t begin, uint64_t end) {
  whole.address = begin;
  whole.size = end - begin;
  whole.allocated_at = NextSequence();
  return whole;
}

}  // namespace

void TrackMapping(uint64_t address, uint64_t size, const char* api) {
  Merge(NewAllocation(address, size, MemoryKind::kMapped, api), 1);
}

void TrackUnmapping(uint64_t address, uint64_t size) {
  const StackId stack = CaptureStack();
  const std::lock_guard lock(Immortal<Reshaping>().mutex);
  for (const Allocation& mapped : Shadow().Overlapping(address, address + size)) {
    if (mapped.kind != MemoryKind::kMapped || mapped.freed()) continue;
    const uint64_t begin = std::max(address, mapped.address);
    const uint64_t end = std::min(address + size, mapped.end());
    std::vector<Allocation> parts{PartOf(mapped, mapped.address, begin), PartOf(mapped, begin, end),
                                  PartOf(mapped, end, mapped.end())};
    std::erase_if(parts, [](const Allocation& part) { return part.size == 0; });
    Shadow().Reshape(mapped.address, mapped.end(), parts);
    Shadow().MarkFreed(begin, stack);
  }
}

void TrackAddressFree(uint64_t address, uint64_t size) {
  for (const Allocation& unmapped : Shadow().Overlapping(address, address + size)) {
    if (unmapped.kind == MemoryKind::kMapped && unmapped.freed()) Shadow().Erase(unmapped);
  }
}

std::shared_ptr<const Allocation> TrackGraphMemory(uint64_t address, uint64_t size,
                                                   const char* api) {
  return {new Allocation(Merge(NewAllocation(address, size, MemoryKind::kGraph, api), 0)),
          [](const Allocation* allocation) {
            Shadow().Erase(*allocation);
            delete allocation;
          }};
}

}  // namespace cudaguard
