// Where an allocation lies in its slot, and where its canaries are. Pure arithmetic.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/align.h"
#include "base/options.h"

namespace cudaguard {

struct Request {
  uint64_t size = 0;
  uint64_t pad = 0;        // Readable bytes wanted after it.
  uint64_t alignment = 0;  // A power of two, at most the granule.
};

struct SlotLayout {
  uint64_t offset = 0;  // Of the allocation.
  uint64_t bytes = 0;   // Of the slot.
};

constexpr SlotLayout GuardedLayout(const Request& request, uint64_t granule, GuardSide side) {
  const uint64_t used = RoundUp(request.size + request.pad, request.alignment);
  const uint64_t before = side == GuardSide::kStart ? RoundUp(request.pad, request.alignment) : 0;
  const uint64_t bytes = RoundUp(before + used, granule);
  return {side == GuardSide::kEnd ? bytes - used : before, bytes};
}

inline constexpr uint64_t kRedzoneBefore = 128;
inline constexpr uint64_t kLeastRedzoneAfter = 64;

// Packed slots start kRedzoneBefore bytes short of an aligned address, and so do their neighbours.
constexpr SlotLayout PackedLayout(const Request& request) {
  return {kRedzoneBefore,
          RoundUp(kRedzoneBefore + request.size + std::max(request.pad, kLeastRedzoneAfter),
                  request.alignment)};
}

}  // namespace cudaguard
