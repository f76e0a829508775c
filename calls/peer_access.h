// Which contexts can reach each other's memory. Thread-safe.
#pragma once

#include <cuda.h>

#include "absl/container/inlined_vector.h"
#include "shadow/allocation.h"

namespace cudaguard {

// The current context gained or lost access to the memory of `owner`.
void NotePeerAccess(CUcontext owner, bool enabled);

// The contexts whose work may use `allocation`.
absl::InlinedVector<CUcontext, 2> ContextsThatReach(const Allocation& allocation);

}  // namespace cudaguard
