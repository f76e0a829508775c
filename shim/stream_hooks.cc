#include "shim/stream_hooks.h"

#include "base/driver/driver.h"
#include "calls/synchronization.h"

namespace cudaguard {

CUresult CurrentCtxSynchronize(const Call& call) {
  return Await(Recorder().Pending(CurrentContext()), [&] { return call.Forward(); });
}

CUresult CtxSynchronize(const Call& call, CUcontext context) {
  return Await(Recorder().Pending(context != nullptr ? context : CurrentContext()),
               [&] { return call.Forward(context); });
}

CUresult AwaitStream(const Call& call, CUstream stream) {
  if (IsCapturing(call.Resolve(stream))) return call.Forward(stream);
  return Await(Recorder().Pending(call.Resolve(stream)), [&] { return call.Forward(stream); });
}

CUresult AwaitEvent(const Call& call, CUevent event) {
  return Await(Recorder().Pending(event), [&] { return call.Forward(event); });
}

CUresult CtxRecordEvent(const Call& call, CUcontext context, CUevent event) {
  const CUresult result = call.Forward(context, event);
  if (result == CUDA_SUCCESS) Recorder().RecordEvent(event, nullptr, context);
  return result;
}

CUresult StreamWaitEvent(const Call& call, CUstream stream, CUevent event, unsigned flags) {
  const CUresult result = call.Forward(stream, event, flags);
  if (Enqueued(result, call.Resolve(stream))) Recorder().WaitEvent(event, call.Resolve(stream));
  return result;
}

CUresult CtxWaitEvent(const Call& call, CUcontext context, CUevent event) {
  const CUresult result = call.Forward(context, event);
  if (result == CUDA_SUCCESS) Recorder().WaitEvent(event, nullptr);
  return result;
}

CUresult EventDestroy(const Call& call, CUevent event) {
  Recorder().DestroyEvent(event);
  return call.Forward(event);
}

CUresult StreamDestroy(const Call& call, CUstream stream) {
  Recorder().DestroyStream(stream);
  return call.Forward(stream);
}

CUresult SignalExternalSemaphores(const Call& call, const CUexternalSemaphore* semaphores,
                                  const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS* parameters,
                                  unsigned count, CUstream stream) {
  const CUresult result = call.Forward(semaphores, parameters, count, stream);
  if (Enqueued(result, call.Resolve(stream))) Recorder().Signal(call.Resolve(stream));
  return result;
}

}  // namespace cudaguard
