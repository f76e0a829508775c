#include "shim/stream_hooks.h"

#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "calls/synchronization.h"

namespace cudaguard {

CUresult CurrentCtxSynchronize(const Call& call) {
  return Await(PendingWork(CurrentContext()), [&] { return call.Forward(); });
}

CUresult CtxSynchronize(const Call& call, CUcontext context) {
  return Await(PendingWork(context != nullptr ? context : CurrentContext()),
               [&] { return call.Forward(context); });
}

CUresult AwaitStream(const Call& call, CUstream stream) {
  if (IsCapturing(call.Resolve(stream))) return call.Forward(stream);
  return Await(PendingWork(call.Resolve(stream)), [&] { return call.Forward(stream); });
}

CUresult AwaitEvent(const Call& call, CUevent event) {
  return Await(PendingWork(event), [&] { return call.Forward(event); });
}

CUresult CtxRecordEvent(const Call& call, CUcontext context, CUevent event) {
  const CUresult result = call.Forward(context, event);
  if (result == CUDA_SUCCESS) NoteEvent(event, PendingWork(context));
  return result;
}

CUresult StreamWaitEvent(const Call& call, CUstream stream, CUevent event, unsigned flags) {
  const CUresult result = call.Forward(stream, event, flags);
  if (Enqueued(result, call.Resolve(stream))) NoteStreamWaits(call.Resolve(stream), event);
  return result;
}

CUresult CtxWaitEvent(const Call& call, CUcontext context, CUevent event) {
  const CUresult result = call.Forward(context, event);
  if (result == CUDA_SUCCESS) NoteContextWaits(event);
  return result;
}

CUresult GreenCtxRecordEvent(const Call& call, CUgreenCtx green, CUevent event) {
  const CUresult result = call.Forward(green, event);
  if (result == CUDA_SUCCESS) NoteEvent(event, PendingWork(ContextOf(green)));
  return result;
}

CUresult GreenCtxWaitEvent(const Call& call, CUgreenCtx green, CUevent event) {
  const CUresult result = call.Forward(green, event);
  if (result == CUDA_SUCCESS) NoteContextWaits(event);
  return result;
}

CUresult EventDestroy(const Call& call, CUevent event) {
  ForgetEvent(event);
  return call.Forward(event);
}

// It succeeds only once both have happened.
CUresult EventElapsedTime(const Call& call, float* milliseconds, CUevent start, CUevent end) {
  StreamClock both = PendingWork(start);
  for (const StreamPoint point : PendingWork(end)) both.push_back(point);
  return Await(both, [&] { return call.Forward(milliseconds, start, end); });
}

CUresult IpcGetEventHandle(const Call& call, CUipcEventHandle* handle, CUevent event) {
  NoteEventExported(event);
  return call.Forward(handle, event);
}

CUresult WaitExternalSemaphores(const Call& call, const CUexternalSemaphore* semaphores,
                                const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS* parameters,
                                unsigned count, CUstream stream) {
  if (!IsCapturing(call.Resolve(stream))) NoteUnseenOrder(call.Resolve(stream));
  return call.Forward(semaphores, parameters, count, stream);
}

CUresult StreamDestroy(const Call& call, CUstream stream) {
  if (stream != nullptr) ForgetStream(stream);
  return call.Forward(stream);
}

CUresult SignalExternalSemaphores(const Call& call, const CUexternalSemaphore* semaphores,
                                  const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS* parameters,
                                  unsigned count, CUstream stream) {
  const CUresult result = call.Forward(semaphores, parameters, count, stream);
  if (Enqueued(result, call.Resolve(stream))) IssueSignal(call.Resolve(stream));
  return result;
}

}  // namespace cudaguard
