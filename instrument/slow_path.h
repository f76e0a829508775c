// How a failed inline check describes its accesses to the slow path. Also compiled for the device.
#pragma once

#include <cstdint>

#include "instrument/abi.h"

namespace cudaguard::instrument {

// The most that one check covers.
inline constexpr int kMaxGroups = 8;
inline constexpr int kMaxAccesses = 64;

inline constexpr int kMaxArrays = 12;
inline constexpr int kMaxParkedWords = 32;
// Blocks may address this much shared memory beyond %total_smem_size: it is the driver's.
inline constexpr uint32_t kReservedSharedBytes = 1024;

// Where a group's bounds come from.
enum class BoundsKind : uint8_t {
  // From a declaration. These are final.
  kGlobalVariable,
  kShared,
  kLocal,
  // These only spare a lookup.
  kFromHost,
  kCached,
};

// Accesses at fixed distances from one address.
struct alignas(16) Group {
  uint64_t address;
  uint64_t root;
  RootBounds bounds;  // For kCached, the slow path leaves what to cache here.
  uint32_t size;      // Added to each access's own; kInactive if their predicate is false.
};
inline constexpr uint32_t kInactive = ~0u;

struct alignas(16) AccessDescriptor {
  int32_t offset;  // From its group's address.
  uint32_t size;
  uint32_t site;
  uint8_t group;
  uint8_t alignment;
  BoundsKind kind;
  uint8_t flags;
};
enum AccessFlags : uint8_t {
  kGenericAddress = 1,
  // A word that the compiler touches to reach one of its bytes, so only the first must be valid.
  kWordAroundByte = 2,
};

// What the slow path is working on. It is kept in memory because each register that the slow path
// needs is one that every checked kernel needs.
struct Inquiry {
  uint64_t address;
  uint64_t end;
  uint64_t root;
  RootBounds own;  // Of the root's allocation, if known.
  RootBounds blamed;
  uint64_t table;
  uint64_t sequences[2];  // By Layer.
  uint64_t version;
  uint32_t table_nodes;
  uint32_t coherent;     // Read the table past all caches.
  uint32_t found[2][2];  // The nodes around the address and the root, by Layer.
  uint32_t access;
  uint32_t tag;
  uint32_t stale;
  uint32_t padding;
};

// In each thread's local memory. The kernel owns it, and hands its address to device functions.
struct alignas(16) Frame {
  LaunchHeader launch;
  uint64_t descriptors;
  uint64_t denied;  // A bit for each access that must not be carried out.
  uint32_t access_count;
  uint32_t array_count;
  Inquiry inquiry;
  Group groups[kMaxGroups];
  uint32_t parked[kMaxParkedWords];
  // The kernel's shared and local arrays, as generic addresses, for functions that get pointers.
  alignas(16) RootBounds arrays[kMaxArrays];
};

}  // namespace cudaguard::instrument
