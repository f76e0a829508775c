// How a failed inline check describes its accesses to the slow path. Also compiled for the device.
#pragma once

#include <cstdint>

#include "instrument/device/abi.h"
#include "instrument/device/observation.h"

namespace cudaguard::instrument {

// The most that one check covers.
inline constexpr int kMaxGroups = 8;
inline constexpr int kMaxAccesses = 64;

inline constexpr int kMaxArrays = 12;
inline constexpr int kMaxParkedWords = 32;
inline constexpr int kKeptBounds = 8;
// Blocks may address this much shared memory beyond %total_smem_size: it is the driver's.
inline constexpr uint32_t kReservedSharedBytes = 1024;

// Where a group's bounds come from.
enum class BoundsKind : uint8_t {
  // From a declaration. These are final.
  kGlobalVariable,
  kShared,
  kLocal,
  // These only spare a lookup.
  kParameter,
  kCarried,  // From one of several parameters.
  kCached,
};

// Accesses at fixed distances from one address. Cold code stores as little as it can, since ptxas
// keeps whatever that needs in registers all through the hot code.
struct Group {
  uint64_t address;
  uint64_t root;      // For kCarried and kCached.
  RootBounds bounds;  // Not for kParameter. For kCached, the slow path leaves what to cache here.
  uint32_t size;      // With kHasSize: added to each access's own, or else kInactive.
};
inline constexpr uint32_t kInactive = ~0u;

struct AccessDescriptor {
  int32_t offset;  // From its group's address.
  uint32_t size;
  uint32_t site;
  // For kParameter: where the root and its bounds are, from the LaunchHeader. For kLocal: how much
  // of the function's stack frame lies before and after the array.
  int16_t root_at;
  int16_t bounds_at;
  uint8_t group;
  uint8_t alignment;
  BoundsKind kind;
  uint8_t flags;
  // A bit for each element, of that many bytes, whose value the program computes with.
  uint8_t used_elements;
  uint8_t element_bytes;
  uint16_t is_ordered;  // Atomic, volatile or the like.
};
enum AccessFlags : uint8_t {
  kGenericAddress = 1,
  // A word that the compiler touches to reach one of its bytes, so only the first must be valid.
  kWordAroundByte = 2,
  kHasSize = 4,
  kHasArrays = 8,  // Frame::arrays is filled in.
  kLastAccess = 16,
  kNarrow = 32,  // Only the low halves of the group's address and bounds are stored.
  kWrites = 64,
  kAwaited = 128,  // Some thread may be looping until this access has an effect.
};

// What the table says of an address, as of the launch.
struct Found {
  enum State : uint32_t {
    kNothing,
    kNewer,  // Allocated after the launch was issued, so it says nothing about that launch.
    kFreed,
    kLive,
  };
  RootBounds bounds;
  State state;
  uint32_t node;
};

// What a bad access would touch.
enum class Ground : uint32_t {
  kUnmapped,  // Or not known to be mapped.
  kUnused,    // Slack, a redzone, a pool's gap or freed memory.
  kLive,
};

// What the slow path is working on. It is kept in memory because each register that the slow path
// needs is one that every checked kernel needs.
struct Inquiry {
  uint64_t address;
  uint64_t end;
  uint64_t root;
  RootBounds given;  // By the group.
  RootBounds own;    // Of the root's allocation, if known.
  RootBounds blamed;
  RootBounds landed;  // As in Record.
  RootBounds mapped;  // What can be touched around the address without a fault.
  uint64_t runtime;
  uint64_t table;
  uint64_t heap;          // As in Runtime.
  uint64_t sequences[2];  // By Layer.
  uint64_t version;
  uint32_t table_nodes;
  uint32_t heap_entries;
  uint32_t coherent;  // Read the table past all caches.
  Found found[2][2];  // Around the address and around the root, by Layer.
  uint32_t access;
  uint32_t site;
  uint32_t size;
  uint32_t tag;
  uint32_t stale;
  Ground ground;
  uint32_t denied;
  Verdict verdict;
  uint32_t other_site;  // These three as in Record, with the thread counted through its block.
  uint32_t other_thread;
  uint32_t mask;
};

// In each thread's local memory. The kernel owns it, and hands its address to device functions.
struct Frame {
  uint64_t descriptor;  // The address of the first.
  uint64_t denied;      // A bit for each access that must not be carried out.
  uint32_t launch;      // The address of the LaunchHeader among the kernel's parameters.
  uint32_t array_count;
  Observation observation;
  // Once the slow path has returned, these two make room for the LoggedAccesses.
  Inquiry inquiry;
  Group groups[kMaxGroups];
  uint32_t parked[kMaxParkedWords];
  // The kernel's shared and local arrays, as generic addresses, for functions that get pointers.
  // Kernels that call none leave this out.
  RootBounds arrays[kMaxArrays];
  // The bounds that functions looked up last, which their registers lose at each return.
  alignas(16) RootBounds kept[kKeptBounds];
  RootBounds last_found;  // By any of them, as a callee often needs what its caller just did.
  uint64_t has_freed;     // If so, the bounds in callers' registers may be those of a freed block.
};

}  // namespace cudaguard::instrument
