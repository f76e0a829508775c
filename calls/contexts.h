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

}  // namespace cudaguard
