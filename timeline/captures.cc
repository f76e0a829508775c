#include "timeline/captures.h"

#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

std::atomic<int> open_captures;

struct Gate {
  Mutex mutex{LockRank::kCaptures};
};

bool AskDriver(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  // The legacy stream cannot capture, and asking about it can fail while another does.
  if (stream != CU_STREAM_LEGACY) CUDAGUARD_DRIVER(cuStreamIsCapturing)(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

CUresult BeginCapture(absl::FunctionRef<CUresult()> begin) {
  {
    const std::lock_guard lock(Immortal<Gate>().mutex);
    ++open_captures;
  }
  const CUresult result = begin();
  if (result != CUDA_SUCCESS) --open_captures;
  return result;
}

CUresult EndCapture(CUstream stream, absl::FunctionRef<CUresult()> end) {
  const bool was_capturing = IsCapturing(stream);
  const CUresult result = end();
  // It may end a capture and still fail.
  if (was_capturing && !AskDriver(stream)) --open_captures;
  return result;
}

bool AnyCaptureInProgress() { return open_captures > 0; }

bool IsCapturing(CUstream stream) { return AnyCaptureInProgress() && AskDriver(stream); }

CUresult CheckCaptureAllowsAllocation() {
  if (!AnyCaptureInProgress()) return CUDA_SUCCESS;
  // More than any device has, so that where it is allowed there is nothing to free.
  constexpr size_t kTooMuch = size_t{1} << 45;
  CUdeviceptr unused = 0;
  const CUresult result = CUDAGUARD_DRIVER(cuMemAlloc)(&unused, kTooMuch);
  return result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? result : CUDA_SUCCESS;
}

std::optional<CUresult> UnlessCapturing(absl::FunctionRef<CUresult()> wait) {
  const std::shared_lock lock(Immortal<Gate>().mutex);
  if (AnyCaptureInProgress()) return std::nullopt;
  return wait();
}

CapturedNode LastCapturedNode(CUstream stream) {
  CUstreamCaptureStatus status{};
  CapturedNode captured;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  CUDAGUARD_DRIVER(cuStreamGetCaptureInfo)
  (stream, &status, nullptr, &captured.graph, &nodes, &edges, &count);
  if (count != 0) captured.node = nodes[0];
  return captured;
}

}  // namespace cudaguard
