// Cuts a symbolised stack down to the program's own frames.
#pragma once

#include "report/finding.h"
#include "report/stack_depot.h"

namespace cudaguard {

// Whether the frame is in one of cudaguard's libraries. Needs only its module.
bool IsOwnFrame(const Frame& frame);

// Folds the CUDA runtime, nvcc's launch stubs and NVIDIA's libraries at the top into the name of
// the call, and drops the C library's start-up frames at the bottom.
CallSite FoldStack(Stack stack);

}  // namespace cudaguard
