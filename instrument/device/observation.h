// How a sampled block tells the observer what it does with shared memory and barriers. Also
// compiled for the device.
//
// In such a block every run of shared accesses takes its cold copy, which logs them.
#pragma once

#include <cstdint>

#include "instrument/device/abi.h"

namespace cudaguard::instrument {

// What is known of a logged access before it runs.
struct SharedAccess {
  enum Flag : uint8_t {
    kWrites = 1,
    kValueUnknown = 2,
    kNeverRaces = 4,  // An atomic, or a volatile flag.
    kAsynchronous = 8,
    kWarpWide = 16,  // It also synchronises the warp.
    kLast = 32,
  };
  uint32_t site;
  uint8_t size;
  uint8_t flags;
  uint8_t used_elements;  // These two as in AccessDescriptor.
  uint8_t element_bytes;
};

struct LoggedAccess {
  uint32_t address;  // kNotMade if the thread did not make it.
  uint32_t value;    // A hash of what it wrote.
};
inline constexpr uint32_t kNotMade = ~0u;

// A thread's time counts its block's barriers, from 1, and below them its warp's since the last.
inline constexpr int kWarpTimeBits = 7;
inline constexpr uint32_t kLastWarpTime = (1 << kWarpTimeBits) - 1;  // It stops here.

// In global memory, for each sampled block. The cells follow it.
struct BlockState {
  uint32_t threads_done;
  uint32_t is_incomplete;  // Some thread has stopped logging.
  // Who last came to a barrier: the barriers passed and the thread as 16 bits each, over the site.
  uint64_t last_arrival;
  // For each thread, the groups of asynchronous copies that it has awaited, over the barriers it
  // had passed then, as 16 bits each. The upper half has the same for an earlier count of barriers.
  uint64_t awaited_copies[1024];
};

// Each thread's own part.
struct Observation {
  uint64_t block;  // The address of its BlockState; 0 unless the thread is being observed.
  Sample sample;
  uint32_t time;
  uint32_t thread;
  uint32_t accesses;
  uint32_t copy_groups;  // Committed so far.
  // What it has yet to report.
  Verdict verdict;
  uint32_t site;
  uint32_t other_site;
  uint32_t other_thread;
  uint32_t address_or_mask;
  uint32_t size;
};

// The second argument of __cudaguard_observe.
enum class ObserverStep : uint32_t { kReadLog, kLeave };

}  // namespace cudaguard::instrument
