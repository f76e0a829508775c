// What rewritten kernels and the host agree on.
#pragma once

#include <cstdint>

namespace cudaguard::instrument {

// The bytes that accesses through one pointer parameter may touch without a lookup.
struct RootBounds {
  uint64_t begin;
  uint64_t end;  // Equal to `begin` when unknown, which sends every access to the lookup.
};

// A checked kernel takes one more parameter, last and 8-byte aligned: this header, then a
// RootBounds for each of its KernelLayout::root_offsets.
struct LaunchHeader {
  uint64_t runtime;   // Device address of the context's tables and mailbox.
  uint64_t node;      // Device address of a graph node's state; 0 for a plain launch.
  uint64_t sequence;  // Allocations are judged as they stood at this point of the host's order.
  uint64_t tag;       // Comes back in findings.
};

}  // namespace cudaguard::instrument
