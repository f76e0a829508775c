// Peer access and copies between two devices.
#include <sys/mman.h>

#include <string>

#include "tests/driver_scenarios/scenario.h"

SCENARIO(TwoDevices) {
  CUcontext first = nullptr;
  CHECK(cuCtxGetCurrent(&first));
  const CUdeviceptr earlier = Allocate(100);
  CHECK(cuMemsetD8(earlier, 7, 100));
  UseDevice(1);
  const CUdeviceptr local = Allocate(100);
  char got = 0;
  CHECK(cuMemcpyDtoD(local, earlier, 100));
  CHECK(cuMemcpyDtoH(&got, local + 99, 1));
  EXPECT(got == 7);
  CHECK(cuCtxEnablePeerAccess(first, 0));
  UseDevice(0);
  const CUdeviceptr later = Allocate(100);
  UseDevice(1);
  CHECK(Store(earlier, 0));
  CHECK(Store(later, 0));
  CHECK(cuCtxSynchronize());
  CHECK(cuCtxDisablePeerAccess(first));
  Store(later, 0);  // TwoDevices
}

SCENARIO(RowsBetweenDevices) {
  constexpr char kRows[] = "abcdefghijkl";
  const CUdeviceptr remote = Allocate(sizeof kRows);
  CHECK(cuMemcpyHtoD(remote, kRows, sizeof kRows));
  CUcontext first = nullptr;
  CHECK(cuCtxGetCurrent(&first));
  UseDevice(1);
  for (const bool peer_access : {false, true}) {
    if (peer_access) CHECK(cuCtxEnablePeerAccess(first, 0));
    const CUdeviceptr local = Allocate(6);
    CHECK(cuMemsetD8(local, '.', 6));
    const CUDA_MEMCPY2D copy{.srcXInBytes = 1,
                             .srcY = 1,
                             .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                             .srcDevice = remote,
                             .srcPitch = 4,
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = local,
                             .dstPitch = 3,
                             .WidthInBytes = 2,
                             .Height = 2};
    CHECK(cuMemcpy2D(&copy));
    std::string got(6, ' ');
    CHECK(cuMemcpyDtoH(got.data(), local, got.size()));
    EXPECT(got == "fg.jk.");
  }
}

SCENARIO(BatchBetweenDevices) {
  const CUdeviceptr remote = Allocate(8);
  UseDevice(1);
  CUdeviceptr from[] = {Allocate(8), remote}, to[] = {Allocate(8), Allocate(8)};
  size_t bytes[] = {8, 8};
  CHECK(cuMemcpyBatchAsync(to, from, bytes, 2, nullptr, nullptr, 0, nullptr));
}

SCENARIO(CopyNodeBetweenDevices) {
  const CUdeviceptr remote = Allocate(8);
  UseDevice(1);
  const CUDA_MEMCPY3D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = remote,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = Allocate(8),
                           .WidthInBytes = 8,
                           .Height = 1,
                           .Depth = 1};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CHECK(cuGraphCreate(&graph, 0));
  CHECK(cuGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy, nullptr));
  CHECK(cuGraphDestroy(graph));
}

// The driver's free waits for its device, which may be busy while the program uses another.
SCENARIO(EvictionWaitsForItsOwnDevice) {
  constexpr size_t kBytes = 1 << 20;
  CUdeviceptr buffers[6];
  for (int i = 0; i < 6; ++i) {
    UseDevice(i % 5 == 0 ? 0 : 1);
    CHECK(cuMemAllocManaged(&buffers[i], kBytes, CU_MEM_ATTACH_GLOBAL));
  }
  const auto is_first_mapped = [&] {
    return msync(reinterpret_cast<void*>(buffers[0] & -4096), 1, MS_ASYNC) == 0;
  };
  for (int i = 0; i < 6; ++i) {
    EXPECT(is_first_mapped());
    UseDevice(i % 5 == 0 ? 0 : 1);
    CHECK(cuMemFree(buffers[i]));
  }
  EXPECT(!is_first_mapped());
}
