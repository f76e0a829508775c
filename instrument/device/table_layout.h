// The bounds table as the device reads it: two binary search trees in one flat array.
#pragma once

#include <cstdint>

namespace cudaguard::instrument {

struct alignas(64) TableNode {
  uint64_t region_begin;  // With the margins, in which nothing else can live.
  uint64_t region_end;
  uint32_t children[2];  // Lower and higher addresses; 0 for none.
  // How many bytes next to the allocation can be touched without a fault.
  uint32_t mapped_after;
  uint16_t mapped_before;
  uint8_t mapped_when_freed;
  uint8_t written_outside;  // Set by a kernel whose write to the margins is carried out.
  uint64_t begin;
  uint64_t end;
  uint64_t allocated_at;
  uint64_t freed_at;  // 0 while live.
};

enum class Layer : uint8_t { kAllocations, kPoolBlocks };

// Takes the place of node 0.
struct alignas(64) TableHeader {
  uint64_t version;   // Odd while the host is writing.
  uint32_t roots[2];  // By Layer.
};

static_assert(sizeof(TableHeader) == sizeof(TableNode));

}  // namespace cudaguard::instrument
