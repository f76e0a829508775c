// The driver's function types, PFN_<name>_v<version>, with the older ones that cudaTypedefs.h
// declares only for NVIDIA's own use.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

using PFN_cuCtxDestroy_v2000 = CUresult (*)(CUcontext);
using PFN_cuDevicePrimaryCtxRelease_v7000 = CUresult (*)(CUdevice);
using PFN_cuDevicePrimaryCtxReset_v7000 = CUresult (*)(CUdevice);
using PFN_cuIpcOpenMemHandle_v4010 = CUresult (*)(CUdeviceptr*, CUipcMemHandle, unsigned);
using PFN_cuMemHostRegister_v4000 = CUresult (*)(void*, size_t, unsigned);
using PFN_cuStreamBeginCapture_v10000 = CUresult (*)(CUstream);
using PFN_cuGraphInstantiate_v10000 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*,
                                                   size_t);
using PFN_cuGraphInstantiate_v11000 = PFN_cuGraphInstantiate_v10000;
