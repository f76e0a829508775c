// Decides, from the bounds table, whether an access to global memory is legal. It runs on the
// device, and on the host in tests.
#pragma once

#include <cstddef>
#include <cstdint>

#include "instrument/device/heap_map.h"
#include "instrument/device/slow_path.h"
#include "instrument/device/table_layout.h"

namespace cudaguard::instrument {

// No treap is this deep; a walk that gets there has read a half-written table.
inline constexpr int kMaxTableDepth = 128;
// Where there are no redzones, an access this close to its allocation has run over its edge.
inline constexpr uint64_t kNeighbourDistance = 4096;
// How far before its array a one-based pointer may point.
inline constexpr uint64_t kLargestElement = 16;

CUDAGUARD_DEVICE bool IsCertainError(Verdict verdict) {
  return verdict != Verdict::kFine && verdict < Verdict::kNeighbour;
}

// Whether to leave the access out. `awaited`: a loop may be waiting for it. `acceptable`: the user
// may have accepted it, and then expects the native result.
CUDAGUARD_DEVICE bool IsDenied(Verdict verdict, Ground ground, bool awaited, bool acceptable) {
  if (!IsCertainError(verdict) || ground == Ground::kLive) return false;
  return ground == Ground::kUnmapped || !(awaited || acceptable);
}

// `Memory::Read(address, coherent)` reads 64 bits of the table.
template <typename Memory>
class Judge {
 public:
  CUDAGUARD_DEVICE explicit Judge(volatile Inquiry& inquiry) : in_(inquiry) {}

  // Leaves in `blamed` the range to report or, if the access is fine, one that is safe to cache.
  // Also sets `landed`, `mapped` and `ground`.
  CUDAGUARD_DEVICE Verdict Decide() {
    Blame(0, 0);
    in_.ground = Ground::kUnmapped;
    CUDAGUARD_ROLLED
    for (int i = 0; i < 4; ++i) {
      if (!Find(i & 2 ? in_.root : in_.address, i & 1, in_.found[i >> 1][i & 1]))
        return Verdict::kFine;
    }
    if (!HasOwn()) LookUpOwn();
    const Verdict verdict = ByAddress();
    FindGround();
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
      if (node == 0) {
        if (layer == kOuter && in_.heap != 0) FindInHeap(address, found);
        return true;
      }
      if (node >= in_.table_nodes || depth == kMaxTableDepth) return false;
      const bool lower = address < Read(node, offsetof(TableNode, region_begin));
      if (!lower && address < Read(node, offsetof(TableNode, region_end))) break;
      node = Read(node, offsetof(TableNode, children)) >> (lower ? 0 : 32);
    }
    found.bounds.begin = Read(node, offsetof(TableNode, begin));
    found.bounds.end = Read(node, offsetof(TableNode, end));
    found.node = node;
    const bool freed = Read(node, offsetof(TableNode, freed_at)) - 1 < in_.sequences[layer];
    const bool newer = Read(node, offsetof(TableNode, allocated_at)) > in_.sequences[layer];
    found.state = newer ? Found::kNewer : freed ? Found::kFreed : Found::kLive;
    return true;
  }

  // Such a block has node 0, in which all that tells of margins is 0 too.
  CUDAGUARD_DEVICE void FindInHeap(uint64_t address, volatile Found& found) const {
    const HeapBlock block = HeapMap<Memory>(in_.heap, in_.heap_entries).Find(address, true);
    if (block.bounds.end == 0) return;
    found.bounds.begin = block.bounds.begin;
    found.bounds.end = block.bounds.end;
    found.node = 0;
    found.state = block.is_freed ? Found::kFreed : Found::kLive;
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

  // Call while `blamed` is the allocation or pool block around the address.
  CUDAGUARD_DEVICE void FindGround() {
    in_.landed.begin = in_.blamed.begin;
    in_.landed.end = in_.blamed.end;
    in_.mapped.begin = 0;
    in_.mapped.end = 0;
    const volatile Found& outer = in_.found[kAddress][kOuter];
    if (outer.state == Found::kNothing) return;
    const uint64_t fields = Read(outer.node, offsetof(TableNode, mapped_after));
    const auto field = [&](size_t offset) {
      return fields >> 8 * (offset - offsetof(TableNode, mapped_after));
    };
    if (outer.state == Found::kFreed && (field(offsetof(TableNode, mapped_when_freed)) & 1) == 0)
      return;
    in_.mapped.begin = outer.bounds.begin - (field(offsetof(TableNode, mapped_before)) & 0xffff);
    in_.mapped.end = outer.bounds.end + static_cast<uint32_t>(fields);
    if (in_.address < in_.mapped.begin || in_.end > in_.mapped.end) return;
    const bool in_block = in_.found[kAddress][kBlock].state != Found::kNothing;
    const bool live = outer.state == Found::kLive &&
                      in_.found[kAddress][in_block].state == Found::kLive &&
                      in_.address < in_.landed.end && in_.end > in_.landed.begin;
    in_.ground = live ? Ground::kLive : Ground::kUnused;
  }

  CUDAGUARD_DEVICE bool IsWild() const {
    constexpr uint64_t kNearby = uint64_t{1} << 32;
    if (in_.address < 0x10000 || in_.address >> 57 != 0) return true;
    const bool bad_root = in_.root == 0 || in_.own.begin == kUnreachableBounds.begin;
    return bad_root && in_.address - in_.root + kNearby < 2 * kNearby;
  }

  // Whether others may lie right next to the root's allocation: it is a pool block, has no redzone,
  // or has been replaced in the table since the launch.
  CUDAGUARD_DEVICE bool OwnLacksRedzones() const {
    const volatile Found& outer = in_.found[kRoot][kOuter];
    return outer.state <= Found::kNewer || outer.node == 0 || outer.bounds.begin != in_.own.begin ||
           outer.bounds.end != in_.own.end || in_.found[kRoot][kBlock].state != Found::kNothing ||
           Read(outer.node, offsetof(TableNode, region_end)) == outer.bounds.end;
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
    const bool packed = OwnLacksRedzones();
    if ((target_known || packed) && (!root_inside || RootMayBelongToTarget(target_known))) {
      return by_address;
    }
    if (in_gap && in_.ground == Ground::kLive) in_.ground = Ground::kUnused;
    if (by_address != Verdict::kFine || in_gap) return BlameOwn(Verdict::kOutOfBounds);
    const uint64_t distance = in_.address < in_.own.begin
                                  ? in_.own.begin - (target_known ? in_.blamed.end : in_.address)
                                  : (target_known ? in_.blamed.begin : in_.end) - in_.own.end;
    if (packed && distance < kNeighbourDistance) {
      return BlameOwn(in_.ground == Ground::kLive ? Verdict::kNeighbour : Verdict::kOutOfBounds);
    }
    if (!target_known) return Verdict::kFine;
    const bool at_edge = in_.address == in_.landed.begin || in_.end == in_.landed.end;
    return BlameOwn(at_edge ? Verdict::kEdgeOfOtherAllocation : Verdict::kOtherAllocation);
  }

  volatile Inquiry& in_;
};

}  // namespace cudaguard::instrument
