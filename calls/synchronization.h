// What happens when the host learns that GPU work has ended: findings are collected, canaries are
// read, and a fault is blamed on its launch. Thread-safe.
#pragma once

#include <cuda.h>

#include "absl/functional/function_ref.h"
#include "timeline/stream_order.h"

namespace cudaguard {

// Runs `wait`, whose success means that `pending` has finished.
CUresult Await(const StreamClock& pending, absl::FunctionRef<CUresult()> wait);

// Waits of our own. The first leaves a graph capture intact, and then waits as a free does.
CUresult WaitForContext(CUcontext context);
CUresult WaitForStream(CUstream stream);

// Gives up, with false, on work that outlasts a few seconds: a kernel may be meant to run forever.
bool WaitBrieflyForContext(CUcontext context);

// Waits briefly for every context and reports all there is to find.
void CheckEverything();

// Reports the first device fault that any call returns.
void NoteResult(CUresult result, const char* api);
bool HasFaulted();
void ForgetFault();

}  // namespace cudaguard
