// The ends of contexts, and peer access between them. Thread-safe.
#pragma once

#include <cuda.h>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "shadow/allocation.h"

namespace cudaguard {

// Each wraps the driver call of that name.
CUresult DestroyContext(CUcontext context, absl::FunctionRef<CUresult()> destroy);
CUresult RetainPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> retain);
CUresult ReleasePrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> release);
CUresult ResetPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> reset);

// The current context gained or lost access to the memory of `owner`.
void NotePeerAccess(CUcontext owner, bool enabled);

// The contexts whose work may use `allocation`.
absl::InlinedVector<CUcontext, 2> ContextsThatReach(const Allocation& allocation);

}  // namespace cudaguard
