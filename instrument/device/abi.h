// What rewritten kernels and the host agree on. Also compiled for the device.
#pragma once

#include <cstdint>

namespace cudaguard::instrument {

// The bytes that accesses through one pointer parameter may touch without a lookup.
struct RootBounds {
  uint64_t begin;
  uint64_t end;
};
// For a pointer into nothing live that the host knows: each access is looked up on the device.
inline constexpr RootBounds kUnknownBounds = {0, 0};
// For a pointer to host memory that the device cannot reach.
inline constexpr RootBounds kUnreachableBounds = {1, 1};

// A checked kernel takes one more parameter, last and 8-byte aligned: this header, then a
// RootBounds for each of its KernelLayout::root_offsets, then LimitValues for each of its limits.
struct LaunchHeader {
  uint64_t runtime;   // Device address of the context's Runtime; 0 lets every access pass.
  uint64_t node;      // Device address of a graph node's NodeState; 0 for a plain launch.
  uint64_t sequence;  // Allocations are judged as they stood at this point of the host's order.
  // Comes back in records, and must tell the host the kernel's module, as sites are numbered per
  // module. Launches with one tag share their records. Only the low 32 bits count.
  uint64_t tag;
};

// What a replay overrides in a graph node's LaunchHeader. Pool blocks are still judged at the
// header's sequence, since a captured graph goes on using the blocks that were freed after it.
struct NodeState {
  // Non-zero once the RootBounds no longer hold, which makes every access a slow lookup. Each
  // thread reads this word, so it belongs in device memory.
  uint64_t stale;
  uint64_t sequence;
  uint64_t tag;  // While this is 0, the header's sequence and tag apply.
};

enum class Verdict : uint32_t {
  kFine,
  // Errors: the access was not carried out.
  kOutOfBounds,  // Of an allocation, a pool block, or a __device__ or __constant__ variable.
  kUseAfterFree,
  kSharedOutOfBounds,
  kLocalOutOfBounds,
  kMisaligned,
  kWildPointer,
  // These were carried out.
  kOtherAllocation,  // A warning: it lies in a live allocation that is not its pointer's.
  kUnknownMemory,    // No finding: it went unchecked, and may explain a fault that follows.
};

// The first access with one site, tag and verdict.
struct Record {
  uint32_t ready;  // Written last.
  Verdict verdict;
  uint32_t site;
  uint32_t tag;
  uint64_t sequence;
  uint64_t address;  // In the window of its space, for shared, local and constant memory.
  uint64_t root;     // The pointer that the address was derived from; 0 if unknown.
  // What it should have stayed in, or the freed range, in the same terms as `address`. Empty if
  // unknown. Shared memory whose array is unknown has the block's whole window.
  RootBounds bounds;
  uint64_t count;  // A lower bound that survives a fault; Runtime::tallies has the exact one.
  uint32_t tally;  // Index into Runtime::tallies.
  uint32_t size;
  uint32_t block[3];
  uint32_t thread[3];
  uint32_t dynamic_shared_bytes;
  uint32_t stopped;  // Set later, just before a launch that kept failing here is made to trap.
};

inline constexpr uint32_t kMaxRecords = 4096;

// In zeroed, pinned host memory. Records are filled in order and never reused, so the host polls
// the `ready` of the first one that it has not read.
struct Mailbox {
  Record records[kMaxRecords];
  uint32_t overflowed;  // Set when an access found no room for its record.
};

struct Tally {
  uint64_t key;
  uint64_t count;
  uint64_t failing_launch;  // The sequence of the last launch seen to fail here, and since when.
  uint64_t failing_since;
  uint64_t last_failure;
  uint32_t record;  // One more than its index; 0 until it is written.
  uint32_t padding;
};

// One per context, in zeroed device memory. The host sets the fields up to `records_used`.
struct Runtime {
  uint64_t mailbox;
  // BoundsTable::data(), mapped for the device. No access is accused on any other evidence, so
  // neither an old nor a half-written copy can cause a false report.
  uint64_t table;
  // A copy in device memory, for kernels with KernelLayout::uses_table; may equal `table`. One that
  // is replaced must stay readable while kernels run.
  uint64_t table_copy;
  uint64_t table_bytes;  // How much of both may be read. Raise it only once that holds.
  uint64_t patience_ns;  // A launch that fails at one site for this long is stopped; 0 for never.
  uint64_t records_used;
  Tally tallies[2 * kMaxRecords];
};

}  // namespace cudaguard::instrument
