// Streams, events, launches and graphs.
#include "tests/stand_in/driver_state.h"

struct CUevent_st {};
struct CUgraphExec_st {
  std::vector<std::function<void()>> work;
};

using namespace stand_in;

namespace {

CUgraph CaptureOf(CUstream stream) {
  const bool own =
      stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD;
  return own ? stream->capture : nullptr;
}

}  // namespace

CUresult stand_in::Enqueue(CUstream stream, std::function<void()> work) {
  if (CUgraph graph = CaptureOf(stream)) {
    graph->nodes.push_back(new CUgraphNode_st{std::move(work)});
  } else if (Driver().fault == CUDA_SUCCESS) {
    work();
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  STAND_IN_ENTER();
  *stream = new CUstream_st{Current(), flags};
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  *context = stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  *flags = stream->flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  STAND_IN_ENTER();
  return Driver().open_captures > 0 ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : Wait();
}

CUresult cuStreamSynchronize(CUstream stream) {
  STAND_IN_ENTER();
  return CaptureOf(stream) != nullptr ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : Wait();
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value,
                              unsigned /*flags*/) {
  STAND_IN_ENTER();
  return Enqueue(stream, [=] {
    __atomic_store_n(reinterpret_cast<uint64_t*>(address), value, __ATOMIC_RELEASE);
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  STAND_IN_ENTER();
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent /*event*/, CUstream /*stream*/) { return CUDA_SUCCESS; }

CUresult cuCtxRecordEvent(CUcontext /*context*/, CUevent /*event*/) {
  STAND_IN_ENTER();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream /*stream*/, CUevent /*event*/, unsigned /*flags*/) {
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent /*event*/) {
  STAND_IN_ENTER();
  return Wait();
}

CUresult cuEventSynchronize(CUevent /*event*/) {
  STAND_IN_ENTER();
  return Wait();
}

CUresult cuLaunchKernel(CUfunction function, unsigned /*grid_x*/, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream stream,
                        void** parameters, void** /*extra*/) {
  STAND_IN_ENTER();
  std::vector<std::vector<char>> copies;
  for (const size_t size : function->parameter_sizes) {
    const auto* bytes = static_cast<const char*>(parameters[copies.size()]);
    copies.emplace_back(bytes, bytes + size);
  }
  return Enqueue(stream, [function, copies]() mutable {
    std::vector<void*> pointers;
    pointers.reserve(copies.size());
    for (std::vector<char>& copy : copies) pointers.push_back(copy.data());
    function->run(pointers.data());
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  STAND_IN_ENTER();
  stream->capture = new CUgraph_st;
  ++Driver().open_captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  STAND_IN_ENTER();
  *graph = stream->capture;
  stream->capture = nullptr;
  --Driver().open_captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const std::lock_guard lock(Driver().mutex);
  *status = CaptureOf(stream) != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                         : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/,
                                CUgraph* graph, const CUgraphNode** last,
                                const CUgraphEdgeData** /*edges*/, size_t* count) {
  STAND_IN_ENTER();
  *graph = CaptureOf(stream);
  *count = *graph != nullptr && !(*graph)->nodes.empty() ? 1 : 0;
  if (*count != 0) *last = &(*graph)->nodes.back();
  return cuStreamIsCapturing(stream, status);
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  STAND_IN_ENTER();
  *executable = new CUgraphExec_st;
  for (CUgraphNode node : graph->nodes) (*executable)->work.push_back(node->work);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  STAND_IN_ENTER();
  for (const auto& work : executable->work) Enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  for (CUgraphNode node : graph->nodes) delete node;
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}
