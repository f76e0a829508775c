// What patched machine code and the host agree on. Such code only notes what it saw, and the host
// makes a verdict of that.
#pragma once

#include <cstdint>

namespace cudaguard::instrument {

// A patched kernel's last parameter is a LaunchHeader, its SharedFacts, a RootFacts for each root,
// the Intervals of its layout's windows, and an ApprovedMaps for each of its kinds of map.
struct SharedFacts {
  uint32_t bytes;          // That its block has.
  uint32_t shifted_bytes;  // By kSharedLimitShift.
};

// A test shifts an address by this, to drop its top byte, which is the block's rank in its cluster.
inline constexpr int kSharedLimitShift = 8;

struct RootFacts {
  uint64_t begin;  // Both 0 unless it points into or beside something live.
  uint64_t end;
  uint64_t root;
  uint32_t lacks_redzones;
  uint32_t is_unreachable;  // It points to host memory that the device cannot reach.
};

// Of values that an address register may have, both ends included.
struct Interval {
  uint64_t lowest, highest;
};

// The tensor maps in these bytes of the parameters lie within their allocations.
struct ApprovedMaps {
  uint32_t offset = 0, bytes = 0;
  // Where the largest of their boxes may start in shared memory, by kSharedLimitShift.
  uint64_t shifted_highest = 0;
};

inline constexpr int kMostRootsOfSite = 3;
inline constexpr int kSharedUnit = 128;  // In which a block gets shared memory.

// What the table said of an address.
enum class Scene : uint32_t {
  kNothing,
  kNewer,   // Allocated after the launch was issued.
  kBeside,  // Partly or wholly in the margins of `landed`.
  kFreed,
  kLive,
  kEdge,  // Live, and the first or last element.
};

// The first access with one tag, site and scene that was not within its roots' bounds.
struct Sighting {
  uint32_t ready;  // Written last.
  uint32_t denied;
  uint32_t site_and_scene;  // The site is the upper half.
  uint32_t tag;
  uint64_t sequence;
  uint64_t address;
  uint64_t landed_begin, landed_end;
  uint64_t limit;  // The block's bytes of shared memory or, for a tensor copy, the end of its box.
  RootFacts roots[kMostRootsOfSite];  // Those that the site does not have are 0.
  uint32_t block[3];
  uint32_t thread[3];
};

inline constexpr uint32_t kMaxSightings = 2048;

struct SightingTally {
  uint64_t key;  // 0 while the slot is free.
  uint32_t count;
  uint32_t is_told;  // The host has the sighting.
};

}  // namespace cudaguard::instrument
