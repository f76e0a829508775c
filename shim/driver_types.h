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

// The newest release whose calls we know. test_driver_headers.py holds us to its header.
inline constexpr int kNewestKnownCuda = 13050;

// CU_GRAPH_NODE_TYPE_MEMCPY_BATCH, and how its parameters start, which CUDA 13.0's header lacks.
inline constexpr int kBatchCopyNode = 14;
struct BatchCopyNode {
  size_t count;
  const CUdeviceptr *to, *from;
  const size_t* bytes;
};

// Those that are newer than the oldest header we build with.
#if CUDA_VERSION < 13010
using PFN_cuLaunchHostFunc_v13010 = CUresult (*)(CUstream, CUhostFn, void*, unsigned);
#endif
#if CUDA_VERSION < 13020
using PFN_cuFuncGetParamCount_v13020 = CUresult (*)(CUfunction, size_t*);
using PFN_cuKernelGetParamCount_v13020 = CUresult (*)(CUkernel, size_t*);
using PFN_cuMemcpyWithAttributesAsync_v13020 = CUresult (*)(CUdeviceptr, CUdeviceptr, size_t,
                                                            CUmemcpyAttributes*, CUstream);
using PFN_cuMemcpy3DWithAttributesAsync_v13020 = CUresult (*)(CUDA_MEMCPY3D_BATCH_OP*,
                                                              unsigned long long, CUstream);
#endif
#if CUDA_VERSION < 13030
using PFN_cuStreamBeginRecaptureToGraph_v13030 = CUresult (*)(CUstream, CUstreamCaptureMode,
                                                              CUgraph, void*, void*);
#endif
#if CUDA_VERSION < 13040
using PFN_cuGraphAddNode_v13040 = PFN_cuGraphAddNode_v12030;
using PFN_cuGraphNodeSetParams_v13040 = PFN_cuGraphNodeSetParams_v12020;
#endif
