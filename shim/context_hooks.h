// Handlers for the ends of contexts, and for peer access.
#pragma once

#include <cuda.h>

#include "shim/hook.h"

namespace cudaguard {

CUresult CtxDestroy(const Call& call, CUcontext context);
CUresult CtxAttach(const Call& call, CUcontext* context, unsigned flags);
CUresult CtxDetach(const Call& call, CUcontext context);
CUresult GreenCtxCreate(const Call& call, CUgreenCtx* green, CUdevResourceDesc resources,
                        CUdevice device, unsigned flags);
CUresult GreenCtxDestroy(const Call& call, CUgreenCtx green);
CUresult PrimaryCtxRetain(const Call& call, CUcontext* context, CUdevice device);
CUresult PrimaryCtxRelease(const Call& call, CUdevice device);
CUresult PrimaryCtxReset(const Call& call, CUdevice device);
CUresult CtxEnablePeerAccess(const Call& call, CUcontext owner, unsigned flags);
CUresult CtxDisablePeerAccess(const Call& call, CUcontext owner);

}  // namespace cudaguard
