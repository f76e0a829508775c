// What checked kernels and the host agree on. Also compiled for the device.
#pragma once

#include <cstdint>

#include "instrument/device/portable.h"
#include "instrument/device/sighting.h"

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

// An allocation of which the host wants to learn more. It gives the roots in it narrower bounds, so
// that the accesses of interest take the slow path.
struct Watch {
  RootBounds whole;  // Empty if the watch is not in use.
  uint64_t from;     // The lowest plain read and write from here on are noted in Touches.
  // Bytes that nothing had written before the launch, as far as the host knows.
  RootBounds unwritten;
  // If not 0, bit A of the memory at this address is set once a kernel writes the byte at A.
  uint64_t written_bits;
};
inline constexpr int kMaxWatches = 4;

// Each is 0, or the complement of the distance from Watch::from in its upper half, over the site.
struct Touches {
  uint64_t read, write;
};

// What to check in a few blocks of this launch, beyond bounds.
struct Sample {
  enum Check : uint8_t {
    kRaces = 1,
    kRacesInWarps = 2,
    kUnwritten = 4,
    kBarriers = 8,
    kEveryBlock = 16,
  };
  uint8_t checks;    // 0 for none.
  uint8_t cell_log;  // Shared memory is followed in cells of 2^this bytes.
  uint16_t budget;   // The shared accesses after which a thread stops; 0 for no limit.
  uint32_t block;    // Besides the first and last, modulo the grid.
};

// A checked kernel takes one more parameter, last and 8-byte aligned: this header, then a
// RootBounds for each of its KernelLayout::root_offsets, then LimitValues for each of its limits.
struct LaunchHeader {
  uint64_t runtime;   // Device address of the context's Runtime; 0 lets every access pass.
  uint64_t node;      // Device address of a graph node's NodeState; 0 for a plain launch.
  uint64_t sequence;  // Allocations are judged as they stood at this point of the host's order.
  // Comes back in records, and must tell the host the kernel's module, as sites are numbered per
  // module. Launches with one tag share their records. Only the low 32 bits count.
  uint64_t tag;
  Sample sample;
  uint64_t touches;            // Device address of Touches for each watch, or 0.
  Watch watches[kMaxWatches];  // Those in use come first.
};

// Set in a tag if a suppression or baseline may accept findings of that kernel. Its bad accesses
// are then carried out wherever they cannot fault, and it is never stopped.
inline constexpr uint32_t kAcceptableTag = 1u << 31;

constexpr uint32_t StaleBit(uint64_t root_index) { return 1u << root_index % 32; }

// What a replay overrides in a graph node's LaunchHeader. Pool blocks are still judged at the
// header's sequence, since a captured graph goes on using the blocks that were freed after it.
struct NodeState {
  // A StaleBit for each root whose bounds no longer hold, which makes its accesses slow lookups.
  // Each thread reads this word, so it belongs in device memory.
  uint64_t stale;
  uint64_t sequence;
  uint64_t tag;  // While this is 0, the header's sequence and tag apply.
  Sample sample;
};

// What a check makes of an access. IsDenied says whether it is carried out.
enum class Verdict : uint32_t {
  kFine,
  // Certain errors.
  kOutOfBounds,  // Of an allocation, a pool block, or a __device__ or __constant__ variable.
  kUseAfterFree,
  kSharedOutOfBounds,
  kLocalOutOfBounds,
  kMisaligned,
  kWildPointer,
  kDoubleFree,  // These two of the device heap.
  kInvalidFree,
  // In a live allocation that is not its root's. The host decides whether that is on purpose.
  kNeighbour,  // One close by, with no redzone in between.
  kOtherAllocation,
  kEdgeOfOtherAllocation,  // Its first or last element.
  // No finding: it went unchecked, and may explain a fault that follows.
  kUnknownMemory,
  // The rest are only reported. Of two that a thread meets at once, the earlier one here is.
  kRace,
  kCopyNotAwaited,  // An asynchronous copy may still be writing there.
  kDifferentBarriers,
  kMaskOmitsCaller,
  kRaceInWarp,
  kAbsentLane,
  kUnwrittenShared,
  kUnwritten,
};

inline constexpr uint32_t kNoSite = ~0u;

// The first of the accesses that share a verdict, a site, a tag and `denied`.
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
  RootBounds landed;  // The allocation or pool block that it lies in or beside; empty if none.
  uint32_t size;
  uint32_t denied;
  uint32_t tally;  // Index into Runtime::tallies.
  uint32_t dynamic_shared_bytes;
  uint32_t block[3];
  uint32_t thread[3];
  // The other side of a conflict between two threads of the block; kNoSite if there is none.
  uint32_t other_site;
  uint32_t other_thread;  // Counted through the block, whose width and height these are:
  uint32_t block_shape[2];
  uint32_t mask;  // Of a warp-wide instruction.
  // The device goes on writing the rest once the record is ready.
  uint64_t count;       // A lower bound that survives a fault; Runtime::tallies has the exact one.
  uint32_t reach_bits;  // None of the accesses goes more than 2^this bytes outside `bounds`.
  uint32_t stopped;     // Set just before a launch that kept failing here is made to trap.
};

inline constexpr uint32_t kMaxRecords = 4096;
inline constexpr uint32_t kUnknownSlots = 512;

// The launch in which an assertion failed.
struct FailedAssert {
  uint64_t sequence;
  uint32_t tag;  // 0 if none has.
  uint32_t site;
};

// In zeroed, pinned host memory.
struct Mailbox {
  // Filled in order and never reused, so the host polls the `ready` of the first that it has not
  // read. The last quarter is kept for errors that will fail the run.
  Record records[kMaxRecords];
  // Recent accesses to unknown memory, by a hash of site and tag. Later launches overwrite them,
  // so read them only after a fault.
  Record unknown[kUnknownSlots];
  uint64_t unknown_accesses;              // A lower bound; Runtime has the exact count.
  Sighting sightings[kMaxSightings + 1];  // Filled in order too.
  FailedAssert failed_assert;
  uint32_t overflowed;  // Set when an access found no room in `records`.
};

struct Tally {
  uint64_t key;
  uint64_t count;
  uint64_t failing_launch;  // The sequence of the last launch seen to fail here, and since when.
  uint64_t failing_since;
  uint64_t last_failure;
  uint32_t record;  // One more than its index; 0 until it is written.
  uint32_t reach_bits;
};

// Sampled blocks take their memory from an arena, in units that a bit each stands for.
inline constexpr uint32_t kArenaUnitBytes = 64 << 10;
inline constexpr uint32_t kMostArenaWords = 64;

// The bounds that a launch's first thread looked up for one of its caches. Threads that start later
// begin with them. It is read and written in one piece.
struct alignas(16) Hint {
  uint64_t begin;
  uint32_t size;
  uint32_t sequence;  // The lower half of the launch's.
};
inline constexpr uint32_t kHints = 256;

// A search of the table starts at the node that the last one near that address found, unless there
// are pool blocks. Any node will do: a wrong guess only leads on to the root.
inline constexpr uint32_t kGuesses = 1 << 14, kGuessShift = 14, kGuessFactor = 0x1e37'79b1;
CUDAGUARD_DEVICE uint32_t GuessOf(uint64_t address) {
  const uint32_t lower = address, upper = address >> 32;
  return (upper * kGuessFactor + (lower >> kGuessShift)) % kGuesses;
}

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
  uint64_t reserved_shared_bytes;  // The driver's part of each block's shared memory on this GPU.
  // A HeapMap's memory; 0 unless all calls of malloc and free go through our functions.
  uint64_t heap;
  uint64_t heap_entries;
  uint64_t heap_forgets;  // See HeapMap::Remove.
  uint64_t arena;
  uint64_t arena_words;  // Of `arena_taken` that it has memory for.
  uint64_t records_used;
  // All the heap's blocks lie between the complement of the first and the second.
  uint64_t heap_not_lowest, heap_end;
  uint64_t heap_has_large;  // See HeapMap::IsLarge.
  Hint hints[kHints];
  uint32_t guesses[kGuesses];
  uint64_t blocks_without_room;
  uint64_t arena_taken[kMostArenaWords];
  uint64_t unknown_accesses;
  Tally tallies[2 * kMaxRecords];
  uint64_t unknown_keys[kUnknownSlots];  // Of the records in Mailbox::unknown.
  // Hashes of the overruns by acceptable launches that are already reported and cannot fault.
  uint64_t reported_overruns[1024];
  uint64_t sightings_used;
  SightingTally sighting_tallies[2 * kMaxSightings];
};

}  // namespace cudaguard::instrument
