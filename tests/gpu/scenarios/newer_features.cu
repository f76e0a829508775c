// The device heap, alloca, tensor copies, stores to other blocks, and nodes that kernels update.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cuda/barrier>
#include <cuda/ptx>

#include "tests/gpu/scenarios/scenario.h"

__global__ void MakeRows(int** rows, int length) { rows[threadIdx.x] = new int[length]; }

__global__ void DropRows(int** rows) { delete[] rows[threadIdx.x]; }

__global__ void FillRows(int** rows, int length) {
  for (int i = 0; i < length; ++i) rows[threadIdx.x][i] = i;  // ACCESS
}

BUGGY(HeapBlocksOverrun, "out-of-bounds-write") {
  for (const int length : {4, 25, 300, 20000}) {
    int** rows = Zeroed<int*>(32);
    MakeRows<<<1, 32>>>(rows, length);
    FillRows<<<1, 32>>>(rows, length + bug);  // BUG
    DropRows<<<1, 32>>>(rows);
  }
  CHECK(cudaDeviceSynchronize());
}

__global__ void UseAroundFree(int* out, bool too_late) {
  volatile int* value = static_cast<int*>(malloc(sizeof(int)));
  for (int round = 0; round < 2; ++round) {
    *value = round;  // ACCESS
    if (round == (too_late ? 0 : 1)) free(const_cast<int*>(value));
  }
  *out = 1;
}

BUGGY(HeapBlockUsedAfterFree, "use-after-free") {
  int* out = Zeroed<int>(1);
  UseAroundFree<<<1, 1>>>(out, bug);  // BUG
  REQUIRE(ValueAt(out) == 1);
}

__global__ void FreeRow(int** rows, int skipped) {
  free(rows[0] + skipped);  // ACCESS
}

BUGGY(HeapBlockFreedTwice, "double-free") {
  int** rows = Zeroed<int*>(1);
  MakeRows<<<1, 1>>>(rows, 8);
  if (bug) DropRows<<<1, 1>>>(rows);
  FreeRow<<<1, 1>>>(rows, 0);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(HeapBlockFreedFromWithin, "invalid-free") {
  int** rows = Zeroed<int*>(1);
  MakeRows<<<1, 1>>>(rows, 64);
  FreeRow<<<1, 1>>>(rows, bug ? 8 : 0);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

__global__ void Churn(int* wrong) {
  unsigned state = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < 20; ++round) {
    state = state * 1664525 + 1013904223;
    const int length = 1 + (state >> 8) % (round % 5 == 0 ? 900 : 40);
    volatile int* block = new int[length];
    if (block == nullptr) continue;
    for (int i = 0; i < length; ++i) block[i] = round;
    if (block[length - 1] != round) *wrong = 1;
    delete[] block;
  }
}

CORRECT(HeapIsReusedInAllSizes) {
  int* wrong = Zeroed<int>(1);
  Churn<<<8, 64>>>(wrong);
  REQUIRE(ValueAt(wrong) == 0);
}

__global__ void OnTheStack(int* out, int capacity, int count) {
  int* scratch = static_cast<int*>(alloca(capacity * sizeof(int)));
#pragma unroll 1
  for (int i = 0; i < count; ++i) scratch[i] = i;  // ACCESS
  *out = scratch[count / 2];
}

BUGGY(AllocaOverrun, "local-out-of-bounds") {
  int* out = Zeroed<int>(1);
  OnTheStack<<<1, 1>>>(out, 9, 9 + bug);  // BUG
  REQUIRE(ValueAt(out) == (9 + bug) / 2);
}

constexpr int kColumns = 16;

__device__ int FetchRow(const CUtensorMap* map, int row) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(128) int tile[kColumns];
  __shared__ uint64_t arrived;
  ptx::mbarrier_init(&arrived, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &arrived,
                                 sizeof tile);
  const int corner[] = {0, row};
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, map, corner, &arrived);
  while (!ptx::mbarrier_try_wait_parity(&arrived, 0)) {
  }
  return tile[0];
}

__global__ void Fetch(const __grid_constant__ CUtensorMap map, int row, int* out) {
  *out = FetchRow(&map, row);
}

static CUtensorMap MapOf(int* matrix, uint64_t rows) {
  const cuuint64_t sizes[] = {kColumns, rows}, strides[] = {kColumns * sizeof(int)};
  const cuuint32_t box[] = {kColumns, 1}, steps[] = {1, 1};
  CUtensorMap map;
  CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, sizes, strides, box,
                               steps, {}, {}, {}, {}));
  return map;
}

BUGGY(TensorMapTooTall, "out-of-bounds-read") {
  int* out = Zeroed<int>(1);
  const CUtensorMap map = MapOf(Zeroed<int>(5 * kColumns), bug ? 60000 : 5);  // BUG
  Fetch<<<1, 1>>>(map, 50000, out);
  REQUIRE(ValueAt(out) == 0);
}

SCENARIO(TensorMapOnlyOverstates) {
  int* out = Zeroed<int>(1);
  Fetch<<<1, 1>>>(MapOf(Zeroed<int>(5 * kColumns), 6), 4, out);  // BUG
  REQUIRE(ValueAt(out) == 0);
}

__global__ void __cluster_dims__(2) PassOn(int index, int* out) {
  __shared__ int inbox[32];
  __shared__ uint64_t arrived;
  const auto cluster = cooperative_groups::this_cluster();
  cuda::ptx::mbarrier_init(&arrived, 1);
  cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cluster,
                                       cuda::ptx::space_shared, &arrived, sizeof(int));
  inbox[31] = 0;
  cluster.sync();
  const int other = cluster.block_rank() ^ 1;
  int* to = cluster.map_shared_rank(inbox, other) + index;
  cuda::ptx::st_async(to, 7, cluster.map_shared_rank(&arrived, other));  // ACCESS
  while (!cuda::ptx::mbarrier_try_wait_parity(&arrived, 0)) {
  }
  out[other] = inbox[31];
  cluster.sync();
}

BUGGY(AsyncStoreOverrun, "shared-out-of-bounds") {
  int* out = Zeroed<int>(2);
  PassOn<<<2, 1>>>(bug ? 4000 : 31, out);  // BUG
  REQUIRE(ValueAt(out) == (bug ? 0 : 7));
}

__global__ void Repoint(cudaGraphDeviceNode_t node, int* to) {
  cudaGraphKernelNodeSetParam(node, 0, to);
}

BUGGY(NodeUpdatedByKernel, "out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  int *first = Zeroed<int>(32), *second = Zeroed<int>(32 - bug), value = 7;
  void* arguments[] = {&first, &value};
  const cudaKernelNodeParams kernel = {reinterpret_cast<void*>(Fill), 1, 32, 0, arguments};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaKernelNodeAttrValue updatable = {.deviceUpdatableKernelNode = {1, nullptr}};
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  CHECK(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeDeviceUpdatableKernelNode,
                                        &updatable));
  CHECK(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeDeviceUpdatableKernelNode,
                                        &updatable));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphUpload(executable, stream));
  Repoint<<<1, 1, 0, stream>>>(updatable.deviceUpdatableKernelNode.devNode, second);
  CHECK(cudaGraphLaunch(executable, stream));  // BUG
  REQUIRE(ValueAt(second) == 7);
}
