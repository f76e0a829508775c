// The slow path's part in a Watch: it notes what was touched, and finds reads of unwritten memory.
#pragma once

#include <cstddef>

#include "instrument/device/intrinsics.cuh"
#include "instrument/device/slow_path.h"

namespace cudaguard::instrument {

class Watcher {
 public:
  CUDAGUARD_DEVICE explicit Watcher(volatile Frame& frame) : frame_(frame), in_(frame.inquiry) {}

  // Undoes the narrowing that sent the access here.
  CUDAGUARD_DEVICE void WidenGivenBounds() {
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < kMaxWatches && End(i) != 0; ++i) {
      if (in_.given.begin < Begin(i) || in_.given.end > End(i)) continue;
      in_.given.begin = Begin(i);
      in_.given.end = End(i);
    }
  }

  // For an access within its bounds. May change the verdict.
  CUDAGUARD_DEVICE void Note(const AccessDescriptor& access) {
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < kMaxWatches && End(i) != 0; ++i) {
      if (in_.address < Begin(i) || in_.address >= End(i)) continue;
      if (!access.is_ordered) NoteTouch(i, access.flags & kWrites);
      if (in_.end <= GapBegin(i) || in_.address >= GapEnd(i)) continue;
      FindUnwrittenElement(i, access);
      if (access.flags & kWrites) MarkWritten(i);
    }
  }

 private:
  CUDAGUARD_DEVICE uint64_t Field(uint32_t i, size_t offset) const {
    return Parameter(frame_.launch + offsetof(LaunchHeader, watches) + i * sizeof(Watch) + offset);
  }
  CUDAGUARD_DEVICE uint64_t Begin(uint32_t i) const {
    return Field(i, offsetof(Watch, whole.begin));
  }
  CUDAGUARD_DEVICE uint64_t End(uint32_t i) const { return Field(i, offsetof(Watch, whole.end)); }
  CUDAGUARD_DEVICE uint64_t GapBegin(uint32_t i) const {
    return Field(i, offsetof(Watch, unwritten.begin));
  }
  CUDAGUARD_DEVICE uint64_t GapEnd(uint32_t i) const {
    return Field(i, offsetof(Watch, unwritten.end));
  }
  CUDAGUARD_DEVICE uint64_t Bits(uint32_t i) const {
    return Field(i, offsetof(Watch, written_bits));
  }

  CUDAGUARD_DEVICE volatile uint32_t& WordOf(uint32_t i, uint64_t address) const {
    return Global<uint32_t>(Bits(i) + address / 32 * sizeof(uint32_t));
  }

  CUDAGUARD_DEVICE void NoteTouch(uint32_t i, bool writes) {
    if (in_.address < Field(i, offsetof(Watch, from))) return;
    const uint32_t distance = in_.address - Field(i, offsetof(Watch, from));
    const uint64_t touch = uint64_t{~distance} << 32 | in_.site;
    volatile uint64_t& lowest =
        Global<uint64_t>(Parameter(frame_.launch + offsetof(LaunchHeader, touches)) +
                         i * sizeof(Touches) + (writes ? offsetof(Touches, write) : 0));
    if (touch > lowest) atomicMax(Atomic(lowest), touch);
  }

  // Only an element without one written byte counts, as it may hold several values.
  CUDAGUARD_DEVICE void FindUnwrittenElement(uint32_t i, const AccessDescriptor& access) {
    const uint32_t bytes = access.element_bytes;
    CUDAGUARD_ROLLED
    for (uint32_t used = access.used_elements; used != 0; used &= used - 1) {
      const uint64_t element = in_.address + (__ffs(used) - 1) * bytes;
      if (element < GapBegin(i) || element + bytes > GapEnd(i)) continue;
      if (Bits(i) != 0 && (WordOf(i, element) >> element % 32 & (1u << bytes) - 1) != 0) continue;
      in_.verdict = Verdict::kUnwritten;
      in_.landed.begin = GapBegin(i);
      in_.landed.end = GapEnd(i);
    }
  }

  CUDAGUARD_DEVICE void MarkWritten(uint32_t i) {
    if (Bits(i) == 0) return;
    CUDAGUARD_ROLLED
    for (uint64_t at = max(in_.address, GapBegin(i)); at < min(in_.end, GapEnd(i));
         at = (at | 31) + 1) {
      const uint32_t count = min(in_.end - at, uint64_t{32});
      const uint32_t bits = ~0u >> (32 - count) << at % 32;
      if ((WordOf(i, at) & bits) != bits) atomicOr(Atomic(WordOf(i, at)), bits);
    }
  }

  volatile Frame& frame_;
  volatile Inquiry& in_;
};

}  // namespace cudaguard::instrument
