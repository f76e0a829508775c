// Handlers for the deprecated ways to launch a kernel.
#pragma once

#include <cuda.h>

#include "shim/hook.h"

namespace cudaguard {

CUresult FuncSetBlockShape(const Call& call, CUfunction function, int x, int y, int z);
CUresult FuncSetSharedSize(const Call& call, CUfunction function, unsigned bytes);
CUresult ParamSetInteger(const Call& call, CUfunction function, int offset, unsigned value);
CUresult ParamSetBytes(const Call& call, CUfunction function, int offset, void* bytes,
                       unsigned size);
CUresult LaunchOneBlock(const Call& call, CUfunction function);
CUresult LaunchGrid(const Call& call, CUfunction function, int width, int height);
CUresult LaunchGridAsync(const Call& call, CUfunction function, int width, int height,
                         CUstream stream);
CUresult LaunchOnSeveralDevices(const Call& call, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                unsigned flags);

}  // namespace cudaguard
