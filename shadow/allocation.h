// One range of memory that the device can reach.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>

#include "base/sequence.h"
#include "report/finding.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

enum class MemoryKind : uint8_t {
  kDevice,         // cudaMalloc and its kin; the only kind that has guards and canaries.
  kStreamOrdered,  // cudaMallocAsync. A freed range is soon reused.
  kGraph,          // A graph's memory node. Live ranges of different nodes may coincide.
  kManaged,
  kPinned,
  kRegistered,  // Host memory that the program pinned in place; it may be part of a larger buffer.
  kMapped,      // The program's own VMM mappings; adjacent ones are one range.
  kImported,    // From another process or API.
  kModuleGlobal,
  kPoolBlock,  // Carved out of another allocation by a framework's or the program's pool.
};

enum class Tier : uint8_t {
  kGuarded,  // Its own pages, between unmapped gaps.
  kPacked,   // Shared pages, between redzones.
  kNative,   // Placed by the driver.
};

// A part of an allocation that nothing has written. Other parts may be unwritten too.
struct Unwritten {
  uint64_t begin = 0;  // Both from the allocation's start.
  uint64_t end = 0;
  // If not 0, kernels have written there, and the device has a bitmap of where under this number.
  uint32_t bitmap = 0;
  uint32_t stream = 0;  // A hash of the one stream whose work may use that bitmap.
  uint64_t origin = 0;  // Where the bitmap starts.

  bool empty() const { return begin >= end; }
  // The larger of what is left beside the range.
  Unwritten Without(uint64_t first, uint64_t last) const {
    if (last <= begin || first >= end) return *this;
    const uint64_t below = first - std::min(first, begin), above = end - std::min(end, last);
    Unwritten left = *this;
    (below > above ? left.end : left.begin) = below > above ? first : last;
    return left;
  }
};

struct Allocation {
  uint64_t address = 0;
  uint64_t size = 0;  // As requested.
  // The range, around the allocation, in which nothing else can live: slack, redzones and guard
  // gaps. Both are 0 if there is none.
  uint64_t margin_before = 0;
  uint64_t margin_after = 0;
  Sequence allocated_at = 0;    // Unique, so it also identifies the allocation.
  Sequence freed_at = 0;        // 0 while live.
  CUcontext context = nullptr;  // Null for memory that outlives contexts.
  const char* api = "";         // Static storage.
  StackId stack = kNoStack;
  StackId free_stack = kNoStack;
  uint32_t thread = 0;
  int16_t device = 0;
  MemoryKind kind = MemoryKind::kDevice;
  Tier tier = Tier::kNative;
  bool of_library = false;   // One of NVIDIA's libraries made it for itself.
  bool is_exported = false;  // Another process or device may write to it unseen.
  // A pool block that graphs go on using after it is freed, as a temporary of theirs.
  bool stays_with_graphs = false;
  Unwritten unwritten;

  uint64_t end() const { return address + size; }
  uint64_t region_begin() const { return address - margin_before; }
  uint64_t region_end() const { return end() + margin_after; }
  bool freed() const { return freed_at != 0; }
  bool Holds(uint64_t first, uint64_t bytes) const {
    return first >= address && first - address <= size && bytes <= size - (first - address);
  }
};

// An allocation made now by the calling thread, with its stack.
Allocation NewAllocation(uint64_t address, uint64_t size, MemoryKind kind, const char* api);

// The bytes after it in which the user accepts overruns.
uint64_t AcceptedPadding(const Allocation& allocation);

// Symbolises its stacks, so it is slow.
AllocationInfo Describe(const Allocation& allocation);

}  // namespace cudaguard
