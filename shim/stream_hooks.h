// Handlers that wait for streams or put them in order.
#pragma once

#include <cuda.h>

#include "calls/copies.h"
#include "calls/races/stream_races.h"
#include "shadow/shadow_table.h"
#include "shim/hook.h"
#include "timeline/captures.h"
#include "timeline/streams.h"

namespace cudaguard {

CUresult CurrentCtxSynchronize(const Call& call);
CUresult CtxSynchronize(const Call& call, CUcontext context);
CUresult AwaitStream(const Call& call, CUstream stream);
CUresult AwaitEvent(const Call& call, CUevent event);
CUresult CtxRecordEvent(const Call& call, CUcontext context, CUevent event);
CUresult StreamWaitEvent(const Call& call, CUstream stream, CUevent event, unsigned flags);
CUresult CtxWaitEvent(const Call& call, CUcontext context, CUevent event);
CUresult GreenCtxRecordEvent(const Call& call, CUgreenCtx green, CUevent event);
CUresult GreenCtxWaitEvent(const Call& call, CUgreenCtx green, CUevent event);
CUresult EventDestroy(const Call& call, CUevent event);
CUresult EventElapsedTime(const Call& call, float* milliseconds, CUevent start, CUevent end);
CUresult IpcGetEventHandle(const Call& call, CUipcEventHandle* handle, CUevent event);
CUresult WaitExternalSemaphores(const Call& call, const CUexternalSemaphore* semaphores,
                                const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS* parameters,
                                unsigned count, CUstream stream);
CUresult StreamDestroy(const Call& call, CUstream stream);
CUresult SignalExternalSemaphores(const Call& call, const CUexternalSemaphore* semaphores,
                                  const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS* parameters,
                                  unsigned count, CUstream stream);

// Whether a call's work went into `stream` itself, not into a graph.
inline bool Enqueued(CUresult result, CUstream stream) {
  return result == CUDA_SUCCESS && !IsCapturing(stream);
}

template <typename... Flags>
CUresult EventRecord(const Call& call, CUevent event, CUstream stream, Flags... flags) {
  const CUresult result = call.Forward(event, stream, flags...);
  if (Enqueued(result, call.Resolve(stream))) NoteEvent(event, call.Resolve(stream));
  return result;
}

// For work through which the host or another stream can learn how far this one has got.
template <typename... Rest>
CUresult StreamSignal(const Call& call, CUstream stream, Rest... rest) {
  const CUresult result = call.Forward(stream, rest...);
  if (Enqueued(result, call.Resolve(stream))) IssueSignal(call.Resolve(stream));
  return result;
}

template <typename... Args>
CUresult StreamCreate(const Call& call, Args... args) {
  const CUresult result = call.Forward(args...);
  if (result == CUDA_SUCCESS) NoteNewStream();
  return result;
}

// The host's function may also hold the stream up, or fill a buffer for it.
template <typename... Rest>
CUresult StreamCallHost(const Call& call, CUstream stream, Rest... rest) {
  if (!IsCapturing(call.Resolve(stream))) NoteUnseenOrder(call.Resolve(stream));
  return StreamSignal(call, stream, rest...);
}

template <typename Value>
CUresult StreamWriteValue(const Call& call, CUstream stream, CUdeviceptr address, Value value,
                          unsigned flags) {
  const CopyOperand operands[] = {
      {.direction = Direction::kWrite, .address = address, .width = sizeof(value)}};
  if (!CheckOperands(call.api, operands)) return CUDA_ERROR_INVALID_VALUE;
  Shadow().NoteWritten(address, address + sizeof(value));
  return StreamSignal(call, stream, address, value, flags);
}

// For work that may wait for a value in memory, which any other work may write.
template <typename... Rest>
CUresult StreamWaitUnseen(const Call& call, CUstream stream, Rest... rest) {
  NoteUnseenWait();
  return StreamCallHost(call, stream, rest...);
}

}  // namespace cudaguard
