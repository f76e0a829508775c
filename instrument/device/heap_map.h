// Finds the block of the device heap around an address in constant time. It runs on the device, and
// on the host in tests.
//
// A block is entered in one of three tables, by its size, under each granule whose first byte it
// holds. Larger blocks have larger granules, so that entering one takes few stores.
#pragma once

#include "instrument/device/abi.h"
#include "instrument/device/portable.h"

namespace cudaguard::instrument {

struct HeapBlock {
  RootBounds bounds;  // Empty if none is known.
  bool is_freed;
};

// `Memory::Read(address, coherent)` and `Memory::Write(address, value)` move 64 bits.
template <typename Memory>
class HeapMap {
 public:
  static constexpr uint64_t kAlignment = 16;  // Of every block.

  // Without two live blocks ever sharing an entry, for a power of two of at least 8 `entries`.
  static constexpr uint64_t HeapCoveredBy(uint64_t entries) { return entries * kAlignment; }
  static constexpr uint64_t BytesFor(uint64_t entries) {
    return entries / 4 * 5 * sizeof(uint64_t);
  }

  CUDAGUARD_DEVICE HeapMap(uint64_t address, uint32_t entries)
      : address_(address), entries_(entries) {}

  CUDAGUARD_DEVICE void Add(uint64_t begin, uint64_t size) const {
    if (size == 0) size = 1;  // Or it would pass for what was freed there.
    if (size < kFreed >> 32 && begin % kAlignment == 0) Fill(begin, size, EntryOf(begin, size));
  }

  // Where entries may be shared, a block that reuses the memory could pass for the freed one, so
  // that is forgotten.
  CUDAGUARD_DEVICE void Remove(RootBounds block, bool forgets) const {
    const uint64_t size = block.end - block.begin;
    Fill(block.begin, size, forgets ? 0 : EntryOf(block.begin, size) | kFreed);
  }

  CUDAGUARD_DEVICE static bool IsLarge(uint64_t size) { return size >> ShiftOf(1) != 0; }

  CUDAGUARD_DEVICE HeapBlock Find(uint64_t address, bool coherent, bool any_is_large = true) const {
    HeapBlock found{};
    // A block that starts within a large granule is entered from the next one on. Large ones come
    // first, since many threads share their entries.
    CUDAGUARD_ROLLED
    for (uint32_t step = any_is_large ? 2 * kLevels - 1 : 1; step != 0; --step) {
      const uint32_t level = step / 2;
      const uint64_t granule = (address >> ShiftOf(level)) + (level != 0 ? step % 2 : 0);
      const uint64_t entry = Memory::Read(PlaceOf(level, granule), coherent);
      const uint32_t units = static_cast<uint32_t>(address / kAlignment - entry);
      const uint64_t begin = (address / kAlignment - units) * kAlignment;
      const uint64_t size = (entry & ~kFreed) >> 32;
      if (address - begin >= size) continue;
      found = {{begin, begin + size}, (entry & kFreed) != 0};
      if (!found.is_freed) break;
    }
    return found;
  }

 private:
  static constexpr uint32_t kLevels = 3;
  static constexpr uint64_t kFreed = uint64_t{1} << 63;

  CUDAGUARD_DEVICE static uint32_t ShiftOf(uint32_t level) { return 4 + 5 * level; }
  CUDAGUARD_DEVICE static uint64_t EntryOf(uint64_t begin, uint64_t size) {
    return size << 32 | static_cast<uint32_t>(begin / kAlignment);
  }
  // The tables for larger blocks follow the first, and each is an eighth of it.
  CUDAGUARD_DEVICE uint64_t PlaceOf(uint32_t level, uint64_t granule) const {
    const uint32_t count = level == 0 ? entries_ : entries_ / 8;
    const uint32_t first = level == 0 ? 0 : entries_ + (level - 1) * count;
    return address_ + uint64_t{first + (static_cast<uint32_t>(granule) & (count - 1))} * 8;
  }

  CUDAGUARD_DEVICE void Fill(uint64_t begin, uint64_t size, uint64_t entry) const {
    const uint32_t level = (size >> ShiftOf(1) != 0) + (size >> ShiftOf(2) != 0);
    const uint32_t shift = ShiftOf(level);
    CUDAGUARD_ROLLED
    for (uint64_t granule = ((begin - 1) >> shift) + 1; granule << shift < begin + size; ++granule)
      Memory::Write(PlaceOf(level, granule), entry);
  }

  const uint64_t address_;
  const uint32_t entries_;
};

}  // namespace cudaguard::instrument
