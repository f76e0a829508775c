// Decides, from the bounds table, whether an access to global memory is legal. It runs on the
// device, and on the host in tests.
#pragma once

#include <cstddef>
#include <cstdint>

#include "instrument/device/slow_path.h"
#include "instrument/device/table_layout.h"

#ifdef __CUDACC__
#define CUDAGUARD_DEVICE __device__ __forceinline__
#define CUDAGUARD_ROLLED _Pragma("unroll 1")
#else
#define CUDAGUARD_DEVICE inline
#define CUDAGUARD_ROLLED
#endif

namespace cudaguard::instrument {

// No treap is this deep; a walk that gets there has read a half-written table.
inline constexpr int kMaxTableDepth = 128;
// An access this close to its pool block is an overrun, whatever lives there.
inline constexpr uint64_t kNeighbourDistance = 4096;
// How far before its array a one-based pointer may point.
inline constexpr uint64_t kLargestElement = 16;

// `Memory::Read(address, coherent)` reads 64 bits of the table.
template <typename Memory>
class Judge {
 public:
  CUDAGUARD_DEVICE explicit Judge(volatile Inquiry& inquiry) : in_(inquiry) {}

  // Leaves in `blamed` the range to report or, if the access is fine, one that is safe to cache.
  CUDAGUARD_DEVICE Verdict Decide() {
    Blame(0, 0);
    CUDAGUARD_ROLLED
    for (int i = 0; i < 4; ++i) {
      if (!Find(i & 2 ? in_.root : in_.address, i & 1, in_.found[i >> 1][i & 1]))
        return Verdict::kFine;
    }
    if (!HasOwn()) LookUpOwn();
    const Verdict verdict = ByAddress();
    if (!HasOwn() || (in_.address >= in_.own.begin && in_.end <= in_.own.end)) return verdict;
    return ByRoot(verdict);
  }

 private:
  static constexpr int kAddress = 0, kRoot = 1;
  static constexpr int kOuter = 0, kBlock = 1;

  CUDAGUARD_DEVICE uint64_t Read(uint32_t node, size_t offset) const {
    return Memory::Read(in_.table + uint64_t{node} * sizeof(TableNode) + offset, in_.coherent != 0);
  }

  // False if the table leads astray.
  CUDAGUARD_DEVICE bool Find(uint64_t address, int layer, volatile Found& found) const {
    uint32_t node = Read(0, offsetof(TableHeader, roots)) >> (32 * layer);
    found.state = Found::kNothing;
    CUDAGUARD_ROLLED
    for (int depth = 0;; ++depth) {
      if (node == 0) return true;
      if (node >= in_.table_nodes || depth == kMaxTableDepth) return false;
      const bool lower = address < Read(node, offsetof(TableNode, region_begin));
      if (!lower && address < Read(node, offsetof(TableNode, region_end))) break;
      node = Read(node, offsetof(TableNode, children)) >> (lower ? 0 : 32);
    }
    found.bounds.begin = Read(node, offsetof(TableNode, begin));
    found.bounds.end = Read(node, offsetof(TableNode, end));
    found.touches_neighbours = Read(node, offsetof(TableNode, touches_neighbours));
    const bool freed = Read(node, offsetof(TableNode, freed_at)) - 1 < in_.sequences[layer];
    const bool newer = Read(node, offsetof(TableNode, allocated_at)) > in_.sequences[layer];
    found.state = newer ? Found::kNewer : freed ? Found::kFreed : Found::kLive;
    return true;
  }

  CUDAGUARD_DEVICE bool HasOwn() const { return in_.own.begin < in_.own.end; }

  CUDAGUARD_DEVICE void Blame(uint64_t begin, uint64_t end) {
    in_.blamed.begin = begin;
    in_.blamed.end = end;
  }
  CUDAGUARD_DEVICE Verdict BlameOwn(Verdict verdict) {
    Blame(in_.own.begin, in_.own.end);
    return verdict;
  }

  CUDAGUARD_DEVICE void LookUpOwn() {
    const volatile Found& found =
        in_.found[kRoot][in_.found[kRoot][kBlock].state != Found::kNothing];
    if (found.state <= Found::kNewer) return;
    in_.own.begin = found.bounds.begin;
    in_.own.end = found.bounds.end;
  }

  CUDAGUARD_DEVICE Verdict ByAddress() {
    if (in_.found[kAddress][kOuter].state == Found::kNothing) {
      return IsWild() ? Verdict::kWildPointer : Verdict::kUnknownMemory;
    }
    CUDAGUARD_ROLLED
    for (int layer = kOuter; layer <= kBlock; ++layer) {
      const volatile Found& found = in_.found[kAddress][layer];
      if (found.state == Found::kNewer) Blame(0, 0);
      if (found.state <= Found::kNewer) break;
      Blame(found.bounds.begin, found.bounds.end);
      const bool inside = in_.address >= in_.blamed.begin && in_.address < in_.blamed.end;
      if (inside && found.state == Found::kFreed) return Verdict::kUseAfterFree;
      if (!inside || in_.end > in_.blamed.end) return Verdict::kOutOfBounds;
    }
    return Verdict::kFine;
  }

  CUDAGUARD_DEVICE bool IsWild() const {
    constexpr uint64_t kNearby = uint64_t{1} << 32;
    if (in_.address < 0x10000 || in_.address >> 57 != 0) return true;
    const bool bad_root = in_.root == 0 || in_.own.begin == kUnreachableBounds.begin;
    return bad_root && in_.address - in_.root + kNearby < 2 * kNearby;
  }

  // Whether the root's allocation lies among others with no gap, and is soon replaced by others.
  CUDAGUARD_DEVICE bool OwnIsPacked() const {
    const volatile Found& outer = in_.found[kRoot][kOuter];
    return outer.state <= Found::kNewer || outer.touches_neighbours != 0 ||
           outer.bounds.begin != in_.own.begin || outer.bounds.end != in_.own.end ||
           in_.found[kRoot][kBlock].state != Found::kNothing;
  }

  // Whether the root may be the end pointer, or the one-based pointer, of the accessed buffer.
  CUDAGUARD_DEVICE bool RootMayBelongToTarget(bool target_known) const {
    if (in_.address < in_.own.begin) {
      return in_.root == in_.own.begin && (!target_known || in_.blamed.end == in_.root);
    }
    if (in_.address < in_.own.end || in_.root == in_.own.begin) return false;
    return (target_known ? in_.blamed.begin : in_.own.end) - in_.root <= kLargestElement;
  }

  // The access is outside the allocation that its root points into or near.
  CUDAGUARD_DEVICE Verdict ByRoot(Verdict by_address) {
    const bool root_inside = in_.root >= in_.own.begin && in_.root < in_.own.end;
    if (by_address == Verdict::kOutOfBounds) return root_inside ? BlameOwn(by_address) : by_address;
    // A range around the root's block is its pool, so the access is in no block.
    const bool in_gap = in_.blamed.begin <= in_.own.begin && in_.own.end <= in_.blamed.end;
    const bool target_known = in_.blamed.begin < in_.blamed.end && !in_gap;
    const bool packed = OwnIsPacked();
    if ((target_known || packed) && (!root_inside || RootMayBelongToTarget(target_known))) {
      return by_address;
    }
    if (by_address != Verdict::kFine || in_gap) return BlameOwn(Verdict::kOutOfBounds);
    const uint64_t distance = in_.address < in_.own.begin
                                  ? in_.own.begin - (target_known ? in_.blamed.end : in_.address)
                                  : (target_known ? in_.blamed.begin : in_.end) - in_.own.end;
    if (packed && distance < kNeighbourDistance) return BlameOwn(Verdict::kOutOfBounds);
    return target_known ? BlameOwn(Verdict::kOtherAllocation) : Verdict::kFine;
  }

  volatile Inquiry& in_;
};

}  // namespace cudaguard::instrument
