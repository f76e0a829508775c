// Decides when canaries are read, and blames damage on the launches since the last clean check.
#pragma once

#include <cuda.h>

#include <span>

#include "shadow/allocation.h"
#include "timeline/stream_order.h"

namespace cudaguard {

// Tells the timelines that `finished` has, and checks the allocations among the arguments of
// those launches. In a tight loop, repeats of a launch site share one check every so often.
void FinishAndCheckCanaries(const StreamClock& finished);

// For memory that is idle and about to go away.
void CheckCanariesOf(std::span<const Allocation> allocations);
void CheckCanariesOf(CUcontext context);

}  // namespace cudaguard
