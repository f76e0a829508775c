// checked_launches IMAGE SCENARIO: launches the `store` kernel of touch.cu, rightly or wrongly.
#include <cuda.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <thread>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

constexpr int64_t kBytes = 100;

std::string image;
CUfunction store = nullptr;
CUstream stream = nullptr;

void Start() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (cuModuleLoadData(&module, image.c_str()) || cuModuleGetFunction(&store, module, "store")) {
    std::exit(1);
  }
}

CUdeviceptr Allocate() {
  CUdeviceptr data = 0;
  cuMemAlloc(&data, kBytes);  // ALLOC
  return data;
}

void Store(CUdeviceptr base, int64_t offset) {
  void* arguments[] = {&base, &offset};
  cuLaunchKernel(store, 2, 1, 1, 3, 1, 1, 0, stream, arguments, nullptr);
}

void Correct() {
  Store(Allocate(), kBytes - 1);
  size_t count = 0, offset = 0, size = 0;
  while (cuFuncGetParamInfo(store, count, &offset, &size) == CUDA_SUCCESS) ++count;
  std::printf("%zu parameters\n", count);
}

void Overrun() {
  const CUdeviceptr data = Allocate();
  for (int repeat = 0; repeat < 7; ++repeat) Store(data + 10, kBytes - 8);  // OVERRUN
  cuMemFree(data);
}

// The watcher thread finds each record while the kernel is still counting in it.
void OverrunWhileWatched() {
  constexpr int kLaunches = 4;
  const CUdeviceptr data = Allocate();
  for (int repeat = 0; repeat < kLaunches; ++repeat) {
    Store(data, kBytes);
    std::this_thread::sleep_for(std::chrono::milliseconds(80));
  }
}

void OverrunByLaunchGrid() {
  CUdeviceptr arguments[] = {Allocate(), kBytes};
  cuFuncSetBlockShape(store, 3, 1, 1);
  cuParamSetv(store, 0, arguments, sizeof arguments);
  cuParamSetSize(store, sizeof arguments);
  cuLaunchGrid(store, 2, 1);  // launch-grid
}

void OverrunByMultiDeviceLaunch() {
  CUdeviceptr innocent = Allocate(), overrun = Allocate();
  int64_t inside = 0, outside = kBytes;
  void* arguments[][2] = {{&innocent, &inside}, {&overrun, &outside}};
  CUDA_LAUNCH_PARAMS launches[] = {{store, 2, 1, 1, 3, 1, 1, 0, stream, arguments[0]},
                                   {store, 2, 1, 1, 3, 1, 1, 0, stream, arguments[1]}};
  cuLaunchCooperativeKernelMultiDevice(launches, 2, 0);  // multi-device
}

// Correct, and goes on as far as it can when a driver call fails.
void ABitOfEverything() {
  const CUdeviceptr data = Allocate();
  if (data == 0 || stream == nullptr) return;
  Store(data, kBytes - 1);
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  if (cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)) return;
  Store(data, 0);
  if (cuStreamEndCapture(stream, &graph) || cuGraphInstantiate(&replay, graph, 0)) return;
  cuGraphLaunch(replay, stream);
  cuMemFree(Allocate());
  cuGraphLaunch(replay, stream);
  cuMemFree(data);
  cuDevicePrimaryCtxReset(0);
}

void HostPointer() {
  static char host[kBytes];
  Store(reinterpret_cast<CUdeviceptr>(host), 0);
}

void ReplayAfterFree() {
  const CUdeviceptr data = Allocate();
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  Store(data, 0);  // CAPTURE
  cuStreamEndCapture(stream, &graph);
  cuGraphInstantiate(&replay, graph, 0);
  cuGraphLaunch(replay, stream);
  cuMemFree(data);                // FREE
  cuGraphLaunch(replay, stream);  // REPLAY
}

// The same pointer and call site as a launch that was fine.
void RepeatAfterFree() {
  const CUdeviceptr data = Allocate();
  for (int repeat = 0; repeat < 3; ++repeat) {
    if (repeat == 2) cuMemFree(data);
    Store(data, 0);
  }
}

void OverrunAroundReset() {
  Store(Allocate(), kBytes);
  cuDevicePrimaryCtxReset(0);
  Start();
  Store(Allocate(), -1);
}

// So many that the bounds table has to grow after the first launch.
void FreedAmongMany() {
  Store(Allocate(), 0);
  CUdeviceptr data = 0;
  for (int count = 0; count < 20000; ++count) data = Allocate();
  cuMemFree(data);
  Store(data, 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {{"correct", Correct},
                                                       {"overrun", Overrun},
                                                       {"while-watched", OverrunWhileWatched},
                                                       {"launch-grid", OverrunByLaunchGrid},
                                                       {"multi-device", OverrunByMultiDeviceLaunch},
                                                       {"everything", ABitOfEverything},
                                                       {"host-pointer", HostPointer},
                                                       {"replay-after-free", ReplayAfterFree},
                                                       {"repeat-after-free", RepeatAfterFree},
                                                       {"around-reset", OverrunAroundReset},
                                                       {"among-many", FreedAmongMany}};
  if (argc != 3) return 2;
  std::ifstream file(argv[1], std::ios::binary);
  image.assign(std::istreambuf_iterator<char>(file), {});
  cuInit(0);
  Start();
  scenarios.at(argv[2])();
}
