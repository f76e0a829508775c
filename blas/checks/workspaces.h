// Remembers the workspace that the program gave each cuBLAS handle. Thread-safe.
#pragma once

#include <cstdint>

#include "blas/call.h"
#include "blas/checks/check.h"
#include "stacks/stack_depot.h"

namespace cudaguard::blas {

// Call with each successful call. cublasSetStream and cublasDestroy drop the workspace.
void TrackWorkspace(const Arguments& arguments);

// Warns if the call's handle still has a workspace that was freed.
Judgement CheckWorkspace(const Arguments& arguments, StackId stack);

}  // namespace cudaguard::blas
