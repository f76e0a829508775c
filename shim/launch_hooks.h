// Handlers that start kernels.
#pragma once

#include <cuda.h>

#include "shim/hook.h"

namespace cudaguard {

CUresult LaunchKernel(const Call& call, CUfunction function, unsigned grid_x, unsigned grid_y,
                      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                      unsigned shared_bytes, CUstream stream, void** parameters, void** extra);
CUresult LaunchCooperativeKernel(const Call& call, CUfunction function, unsigned grid_x,
                                 unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 CUstream stream, void** parameters);
CUresult LaunchKernelEx(const Call& call, const CUlaunchConfig* config, CUfunction function,
                        void** parameters, void** extra);
CUresult GraphLaunch(const Call& call, CUgraphExec graph, CUstream stream);

}  // namespace cudaguard
