#include "shim/context_hooks.h"

#include "calls/contexts.h"
#include "calls/peer_access.h"

namespace cudaguard {

CUresult CtxDestroy(const Call& call, CUcontext context) {
  return DestroyContext(context, [&] { return call.Forward(context); });
}

CUresult PrimaryCtxRetain(const Call& call, CUcontext* context, CUdevice device) {
  return RetainPrimaryContext(device, [&] { return call.Forward(context, device); });
}

CUresult PrimaryCtxRelease(const Call& call, CUdevice device) {
  return ReleasePrimaryContext(device, [&] { return call.Forward(device); });
}

CUresult PrimaryCtxReset(const Call& call, CUdevice device) {
  return ResetPrimaryContext(device, [&] { return call.Forward(device); });
}

CUresult CtxEnablePeerAccess(const Call& call, CUcontext owner, unsigned flags) {
  const CUresult result = call.Forward(owner, flags);
  if (result == CUDA_SUCCESS) NotePeerAccess(owner, true);
  return result;
}

CUresult CtxDisablePeerAccess(const Call& call, CUcontext owner) {
  const CUresult result = call.Forward(owner);
  if (result == CUDA_SUCCESS) NotePeerAccess(owner, false);
  return result;
}

}  // namespace cudaguard
