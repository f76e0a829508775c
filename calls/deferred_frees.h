// Frees that return before the work that may use the memory has finished. The wait, the canary
// check and the quarantine follow when the memory is needed again. Thread-safe.
#pragma once

#include <cuda.h>

#include "shadow/allocation.h"

namespace cudaguard {

// Frees `allocation` after the work now in `stream` or, if that is null, in its context. False,
// with nothing done, if the caller must wait instead.
bool DeferFree(const Allocation& allocation, CUstream stream, StackId stack);

// Under pools=split, waits for the oldest until one leaves a slot for `wanted`, or none is left.
CUresult CompleteFreesFor(const Allocation& wanted);

// Only those that need no wait. One memory read when there are none.
void CompleteFinishedFrees();

// Returns whether there were any.
bool CompleteAllFrees();

}  // namespace cudaguard
