// The lives of contexts. Thread-safe.
#pragma once

#include <cuda.h>

#include "absl/functional/function_ref.h"

namespace cudaguard {

// Each wraps the driver call of that name.
CUresult DestroyContext(CUcontext context, absl::FunctionRef<CUresult()> destroy);
CUresult RetainPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> retain);
CUresult ReleasePrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> release);
CUresult ResetPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> reset);

// Only the detach that follows all those matching an attach destroys a context.
void NoteAttached(CUcontext context);
CUresult DetachContext(CUcontext context, absl::FunctionRef<CUresult()> detach);

// A green context retains its device's primary context, and shares that one's memory.
void NoteGreenContext(CUgreenCtx green, CUdevice device);
CUresult DestroyGreenContext(CUgreenCtx green, absl::FunctionRef<CUresult()> destroy);

}  // namespace cudaguard
