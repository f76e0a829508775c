// Learns how frameworks carve their arrays out of larger allocations.
//
// A pool's blocks are entered only where every later block at those addresses will be entered too,
// or the old bounds would accuse a new array. Memory in no block has its allocation's bounds.
#pragma once

#include "stacks/stack_depot.h"

namespace cudaguard {

// Call once, when the driver has been initialised.
void StartPools();

// Call with no lock held when the calling thread, at `stack`, has obtained device memory.
void NoticeDeviceMemory(StackId stack);

}  // namespace cudaguard
