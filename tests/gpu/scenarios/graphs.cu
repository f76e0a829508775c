// Graphs: captured, built node by node, cloned, nested and updated.
#include <thread>

#include "tests/gpu/scenarios/scenario.h"

constexpr int kCount = 100, kBytes = kCount * sizeof(int);

template <typename Work>
cudaGraph_t Capture(cudaStream_t stream, Work work,
                    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, mode));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t Instantiate(cudaGraph_t graph, unsigned flags = 0) {
  cudaGraphExec_t exec = nullptr;
  CHECK(cudaGraphInstantiate(&exec, graph, flags));
  return exec;
}

cudaGraph_t NewGraph() {
  cudaGraph_t graph = nullptr;
  CHECK(cudaGraphCreate(&graph, 0));
  return graph;
}

// The parameters of a node that runs Fill.
struct FillNode {
  FillNode(int* to, unsigned count, int value) : to(to), value(value) { params.blockDim.x = count; }
  FillNode(const FillNode&) = delete;

  int* to;
  int value;
  void* arguments[2] = {&to, &value};
  cudaKernelNodeParams params = {.func = reinterpret_cast<void*>(Fill), .kernelParams = arguments};
};

cudaGraphNode_t AddFill(cudaGraph_t graph, int* to, unsigned count, int value) {
  cudaGraphNode_t node = nullptr;
  const FillNode fill(to, count, value);
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &fill.params));
  return node;
}

__global__ void Count(int* data) {
  data[threadIdx.x] += 1;  // ACCESS
}

BUGGY(OverrunInAReplay, "out-of-bounds-read|out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  int* data = Zeroed<int>(kCount);
  const cudaGraphExec_t exec = Instantiate(Capture(stream, [&] {
    Count<<<1, kCount, 0, stream>>>(data);
    Count<<<1, kCount + bug, 0, stream>>>(data);  // CAPTURED
  }));
  for (int i = 0; i < 3; ++i) CHECK(cudaGraphLaunch(exec, stream));  // BUG
  REQUIRE(ValueAt(data) == 6);
}

BUGGY(FaultInAReplay, "device-fault", "inline=0") {
  const cudaStream_t stream = NewStream();
  int* data = Zeroed<int>(1024);
  const cudaGraph_t graph = Capture(stream, [&] { Fill<<<1 + bug, 1024, 0, stream>>>(data, 1); });
  CHECK(cudaGraphLaunch(Instantiate(graph), stream));  // BUG
  EXPECT(ValueAt(data) == 1);
}

BUGGY(CopyInAReplayAfterFree, "use-after-free") {
  const cudaStream_t stream = NewStream();
  int *from = Zeroed<int>(kCount), *to = Zeroed<int>(kCount);
  const cudaGraphExec_t exec = Instantiate(Capture(stream, [&] {
    CHECK(cudaMemcpyAsync(to, from, kBytes, cudaMemcpyDefault, stream));  // CAPTURED
  }));
  CHECK(cudaGraphLaunch(exec, stream));
  if (bug) cudaFree(from);               // FREE
  CHECK(cudaGraphLaunch(exec, stream));  // BUG
  CHECK(cudaStreamSynchronize(stream));
}

BUGGY(CopyAndMemsetNodes, "out-of-bounds-write") {
  const cudaGraph_t graph = NewGraph();
  int *to = Zeroed<int>(kCount), *from = Zeroed<int>(2 * kCount);
  const size_t bytes = kBytes + bug;
  const cudaMemsetParams set = {.dst = to, .elementSize = 1, .width = bytes, .height = 1};
  cudaGraphNode_t node;
  CHECK(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &set));                            // BUG
  CHECK(cudaGraphAddMemcpyNode1D(&node, graph, 0, 0, to, from, bytes, cudaMemcpyDefault));  // BUG
}

BUGGY(ExplicitClonedAndNestedNodes, "out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  int* data = Zeroed<int>(kCount);
  cudaGraph_t graph = NewGraph(), parent = NewGraph(), clone;
  cudaGraphNode_t child;
  AddFill(graph, data, kCount + bug, 3);  // CAPTURED
  CHECK(cudaGraphClone(&clone, graph));
  CHECK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0, graph));
  CHECK(cudaGraphLaunch(Instantiate(graph), stream));  // BUG
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaGraphLaunch(Instantiate(clone), stream));   // BUG
  CHECK(cudaGraphLaunch(Instantiate(parent), stream));  // BUG
  REQUIRE(ValueAt(data + kCount - 1) == 3);
}

// Each update moves the node to a larger buffer and frees the one before.
BUGGY(EveryWayToUpdate, "out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  int *first = Zeroed<int>(100), *second = Zeroed<int>(200), *third = Zeroed<int>(300);
  const cudaGraph_t graph = NewGraph();
  const cudaGraphNode_t node = AddFill(graph, first, 100, 1);
  const cudaGraphExec_t exec = Instantiate(graph);
  CHECK(cudaGraphLaunch(exec, stream));

  const FillNode to_second(second, 200 + bug, 2), to_third(third, 300 + bug, 3);
  CHECK(cudaGraphExecKernelNodeSetParams(exec, node, &to_second.params));
  CHECK(cudaFree(first));
  CHECK(cudaGraphLaunch(exec, stream));  // BUG
  REQUIRE(ValueAt(second + 199) == 2);

  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphKernelNodeSetParams(node, &to_third.params));
  CHECK(cudaGraphExecUpdate(exec, graph, &result));
  CHECK(cudaFree(second));
  CHECK(cudaGraphLaunch(exec, stream));  // BUG
  REQUIRE(ValueAt(third + 299) == 3);
}

CORRECT(ParametersReadBackAndChanged) {
  const cudaStream_t stream = NewStream();
  int *small = Zeroed<int>(10), *large = Zeroed<int>(kCount);
  const cudaGraph_t graph = Capture(stream, [&] { Fill<<<1, 10, 0, stream>>>(small, 5); });
  cudaGraphNode_t node;
  size_t nodes = 1;
  CHECK(cudaGraphGetNodes(graph, &node, &nodes));
  cudaKernelNodeParams params;
  CHECK(cudaGraphKernelNodeGetParams(node, &params));
  EXPECT(params.func == reinterpret_cast<void*>(Fill));
  EXPECT(*static_cast<int**>(params.kernelParams[0]) == small);
  *static_cast<int**>(params.kernelParams[0]) = large;
  params.blockDim.x = kCount;
  CHECK(cudaGraphKernelNodeSetParams(node, &params));
  CHECK(cudaFree(small));
  CHECK(cudaGraphLaunch(Instantiate(graph), stream));
  EXPECT(ValueAt(large + kCount - 1) == 5);
}

CORRECT(ADisabledNodeMayHoldAFreedPointer) {
  int *stale = Zeroed<int>(kCount), *data = Zeroed<int>(kCount);
  const cudaGraph_t graph = NewGraph();
  const cudaGraphNode_t node = AddFill(graph, stale, kCount, 1);
  AddFill(graph, data, kCount, 2);
  const cudaGraphExec_t exec = Instantiate(graph);
  CHECK(cudaGraphNodeSetEnabled(exec, node, 0));
  CHECK(cudaFree(stale));
  CHECK(cudaGraphLaunch(exec, NewStream()));
  EXPECT(ValueAt(data) == 2);
}

// The two nodes may share an address.
BUGGY(OverrunOfAMemoryNode, "out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  int* out = Zeroed<int>(kCount);
  const cudaGraphExec_t exec = Instantiate(Capture(stream, [&] {
    for (int count : {kCount, 10}) {
      int* scratch;
      CHECK(cudaMallocAsync(&scratch, count * sizeof(int), stream));  // ALLOC
      Fill<<<1, count + (bug && count == kCount), 0, stream>>>(scratch, 1);
      Add<<<1, count, 0, stream>>>(scratch, out);
      CHECK(cudaFreeAsync(scratch, stream));
    }
  }));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(exec, stream));  // BUG
  REQUIRE(ValueAt(out) == 4 && ValueAt(out + kCount - 1) == 2);
}

CORRECT(MemoryNodesOutliveTheirGraph) {
  const cudaStream_t stream = NewStream();
  int* out = Zeroed<int>(kCount);
  const cudaGraph_t producer = NewGraph(), consumer = NewGraph();
  cudaMemAllocNodeParams params = {.bytesize = kBytes};
  params.poolProps.allocType = cudaMemAllocationTypePinned;
  params.poolProps.location = {cudaMemLocationTypeDevice, 0};
  cudaGraphNode_t node;
  CHECK(cudaGraphAddMemAllocNode(&node, producer, nullptr, 0, &params));
  CHECK(cudaGraphAddMemFreeNode(&node, consumer, nullptr, 0, params.dptr));
  int* data = static_cast<int*>(params.dptr);
  const cudaGraphExec_t allocate = Instantiate(producer, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  const cudaGraphExec_t release = Instantiate(consumer);
  for (int round = 0; round < 6; ++round) {
    CHECK(cudaGraphLaunch(allocate, stream));
    Fill<<<1, kCount, 0, stream>>>(data, 1);
    Add<<<1, kCount, 0, stream>>>(data, out);
    CHECK(cudaMemsetAsync(data, 0, kBytes, stream));
    if (round % 4 == 0) CHECK(cudaFreeAsync(data, stream));
    if (round % 4 == 1) CHECK(cudaGraphLaunch(release, stream));
    if (round % 4 == 2) EXPECT(cudaStreamSynchronize(stream) == 0 && cudaFree(data) == 0);
  }
  EXPECT(ValueAt(out) == 6);
  CHECK(cudaDeviceGraphMemTrim(0));
}

CORRECT(CaptureInEveryModeWithForks) {
  cudaStream_t stream, side = NewStream();
  CHECK(cudaStreamCreate(&stream));
  int *ones = Zeroed<int>(kCount), *sum = Zeroed<int>(kCount);
  for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                    cudaStreamCaptureModeRelaxed}) {
    const auto work = [&] {
      Order(stream, side);
      Fill<<<1, kCount, 0, side>>>(ones, 1);
      Order(side, stream);
      void* meanwhile;
      if (mode == cudaStreamCaptureModeRelaxed) CHECK(cudaMalloc(&meanwhile, 100));
      if (mode != cudaStreamCaptureModeGlobal) {
        std::thread([&] { CHECK(cudaMalloc(&meanwhile, 100)); }).join();
      }
      Add<<<1, kCount, 0, stream>>>(ones, sum);
    };
    const cudaGraph_t graph = Capture(stream, work, mode);
    size_t nodes;
    CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
    EXPECT(nodes == 2);
    CHECK(cudaGraphLaunch(Instantiate(graph), stream));
  }
  EXPECT(ValueAt(sum) == 3);
}

CORRECT(CaptureWithoutInlineChecksAddsNoNodes, "inline=0") { CaptureInEveryModeWithForks(); }

CORRECT(AllocationStillBreaksAGlobalCapture, ALONE) {
  const cudaStream_t stream = NewStream();
  cudaGraph_t graph;
  void* data;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT(cudaMalloc(&data, 100) == cudaErrorStreamCaptureUnsupported);
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
  EXPECT(ValueAt(Zeroed<int>(1)) == 0);
}

__global__ void CountDown(cudaGraphConditionalHandle loop, int* steps) {
  cudaGraphSetConditional(loop, ++*steps < 5);
}

CORRECT(ConditionalNode) {
  const cudaStream_t stream = NewStream();
  int* steps = Zeroed<int>(1);
  cudaGraph_t graph = NewGraph(), body;
  cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
  auto& loop = params.conditional;
  CHECK(cudaGraphConditionalHandleCreate(&loop.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.type = cudaGraphCondTypeWhile;
  loop.size = 1;
  cudaGraphNode_t node;
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params));
  const auto mode = cudaStreamCaptureModeGlobal;
  CHECK(cudaStreamBeginCaptureToGraph(stream, loop.phGraph_out[0], nullptr, nullptr, 0, mode));
  CountDown<<<1, 1, 0, stream>>>(loop.handle, steps);
  CHECK(cudaStreamEndCapture(stream, &body));
  CHECK(cudaGraphLaunch(Instantiate(graph), stream));
  EXPECT(ValueAt(steps) == 5);
}
