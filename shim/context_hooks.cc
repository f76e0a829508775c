#include "shim/context_hooks.h"

#include "calls/contexts.h"
#include "calls/peer_access.h"

namespace cudaguard {

CUresult CtxDestroy(const Call& call, CUcontext context) {
  return DestroyContext(context, [&] { return call.Forward(context); });
}

CUresult CtxAttach(const Call& call, CUcontext* context, unsigned flags) {
  const CUresult result = call.Forward(context, flags);
  if (result == CUDA_SUCCESS) NoteAttached(*context);
  return result;
}

CUresult CtxDetach(const Call& call, CUcontext context) {
  return DetachContext(context, [&] { return call.Forward(context); });
}

CUresult GreenCtxCreate(const Call& call, CUgreenCtx* green, CUdevResourceDesc resources,
                        CUdevice device, unsigned flags) {
  const CUresult result =
      RetainPrimaryContext(device, [&] { return call.Forward(green, resources, device, flags); });
  if (result == CUDA_SUCCESS) NoteGreenContext(*green, device);
  return result;
}

CUresult GreenCtxDestroy(const Call& call, CUgreenCtx green) {
  return DestroyGreenContext(green, [&] { return call.Forward(green); });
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
