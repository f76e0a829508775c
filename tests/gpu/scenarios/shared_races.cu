// Races in shared memory, misused barriers and unwritten memory, beside their correct look-alikes.
#include <cooperative_groups.h>

#include <cub/block/block_reduce.cuh>

#include "tests/gpu/scenarios/scenario.h"

constexpr int kThreads = 128;

__global__ void Reverse(int* data, bool waits) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = data[threadIdx.x] + threadIdx.x;  // ACCESS
  if (waits) __syncthreads();
  data[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
}

BUGGY(ReadBeforeBarrier, "shared-race") {
  int* data = Zeroed<int>(kThreads);
  Reverse<<<1, kThreads>>>(data, !bug);  // BUG
  EXPECT(ValueAt(data) == kThreads - 1);
}

__global__ void ElectLast(int* winner, bool only_one) {
  __shared__ int chosen;
  if (!only_one || threadIdx.x == 0) chosen = threadIdx.x + 1;  // ACCESS
  __syncthreads();
  *winner = chosen;
}

BUGGY(WritersDisagree, "shared-race") {
  ElectLast<<<1, kThreads>>>(Zeroed<int>(1), !bug);  // BUG
  CHECK(cudaDeviceSynchronize());
}

__global__ void TwoSums(int* out, bool waits) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const int first = Reduce(storage).Sum(threadIdx.x);
  if (waits) __syncthreads();
  const int second = Reduce(storage).Sum(2 * threadIdx.x);  // ACCESS
  if (threadIdx.x == 0) *out = first + second;
}

BUGGY(CubStorageReused, "shared-race") {
  int* out = Zeroed<int>(1);
  TwoSums<<<40, kThreads>>>(out, !bug);  // BUG
  EXPECT(ValueAt(out) == 3 * kThreads * (kThreads - 1) / 2);
}

__device__ __noinline__ void Publish(int* slots, int value) {
  slots[threadIdx.x] = value;  // ACCESS
}

__global__ void ThroughFunction(int* out, bool waits) {
  extern __shared__ int slots[];
  Publish(slots, threadIdx.x);
  if (waits) __syncthreads();
  out[threadIdx.x] = slots[(threadIdx.x + 32) % kThreads];
}

BUGGY(RaceInFunctionInGraph, "shared-race") {
  const cudaStream_t stream = NewStream();
  int* out = Zeroed<int>(kThreads);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ThroughFunction<<<1, kThreads, kThreads * sizeof(int), stream>>>(out, !bug);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, stream));  // BUG
  EXPECT(ValueAt(out) == 32);
}

__global__ void Diverge(int* out, unsigned first_branch) {
  if (threadIdx.x < first_branch) {
    out[threadIdx.x] = 1;
    __syncthreads();  // ACCESS
    out[threadIdx.x] *= out[0];
  } else {
    __syncthreads();
  }
}

BUGGY(BarrierInBranch, "barrier-misuse") {
  Diverge<<<1, kThreads>>>(Zeroed<int>(kThreads), bug ? 64 : kThreads);  // BUG
  CHECK(cudaDeviceSynchronize());
}

__global__ void HalfMask(int* out) {
  out[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x + 5, 0);  // ACCESS
}

BUGGY(MaskOmitsCaller, "barrier-misuse") {
  int* out = Zeroed<int>(32);
  HalfMask<<<1, bug ? 32 : 16>>>(out);  // BUG
  REQUIRE(ValueAt(out) == 5);
}

__global__ void Double(const int* from, int* to) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = 2 * from[i];  // ACCESS
}

BUGGY(ElementsGivenAsBytes, "uninitialized-read") {
  int *from, *to = Zeroed<int>(kThreads);
  CHECK(cudaMalloc(&from, kThreads * sizeof(int)));  // ALLOC
  CHECK(cudaMemset(from, 0, kThreads * (bug ? 1 : sizeof(int))));
  Double<<<1, kThreads>>>(from, to);  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(GridTooSmall, "uninitialized-read") {
  constexpr int kBlocks = 1000;
  int *from, *to = Zeroed<int>(kBlocks * kThreads);
  CHECK(cudaMalloc(&from, kBlocks * kThreads * sizeof(int)));  // ALLOC
  Fill<<<kBlocks - bug, kThreads>>>(from, 1);
  Double<<<kBlocks, kThreads>>>(from, to);  // BUG
  CHECK(cudaDeviceSynchronize());
}

__global__ void ClearThenAdd(int* sums, int rounds) {
  sums[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < rounds; ++i) atomicAdd(sums + (threadIdx.x + i) % kThreads, 1);
}

__global__ void FillThroughTable(int** table) { table[0][threadIdx.x] = 3; }

CORRECT(WrittenInOtherWays) {
  int *sums, *indirect, *out = Zeroed<int>(kThreads);
  CHECK(cudaMalloc(&sums, kThreads * sizeof(int)));
  ClearThenAdd<<<1, kThreads>>>(sums, 5);
  Double<<<1, kThreads>>>(sums, out);
  CHECK(cudaMalloc(&indirect, kThreads * sizeof(int)));
  FillThroughTable<<<1, kThreads>>>(Uploaded(&indirect, 1));
  Double<<<1, kThreads>>>(indirect, out);
  REQUIRE(ValueAt(out) == 6);
}

__global__ void Agreeable(int* out, int value) {
  __shared__ int same, counts[8], partial[4];
  same = value;
  const int seen = same;
  if (threadIdx.x < 8) counts[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(counts + threadIdx.x % 8, seen);
  if (threadIdx.x >= 96) return;
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x >= 8) return;
  int sum = counts[threadIdx.x] + partial[threadIdx.x % 3];
  for (int distance = 4; distance > 0; distance /= 2) sum += __shfl_down_sync(0xff, sum, distance);
  if (threadIdx.x == 0) *out = sum;
}

__global__ void ByTiles(int* out) {
  namespace cg = cooperative_groups;
  __shared__ int slots[kThreads];
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  slots[threadIdx.x] = threadIdx.x;
  tile.sync();
  const int neighbour = slots[threadIdx.x ^ 1];
  // A named barrier for each half of the block.
  asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64));
  out[threadIdx.x] = neighbour + slots[threadIdx.x ^ 32];
}

// More threads work in each round, so that a warp's lanes stop being observed at different times.
__global__ void GrowingTeam(int* out) {
  const auto block = cooperative_groups::this_thread_block();
  __shared__ int values[kThreads], team;
  values[threadIdx.x] = 1;
  if (threadIdx.x == 0) team = 1;
  block.sync();
  while (team < kThreads) {
    int sum = 0;
    if (threadIdx.x < team) {
      for (int i = 0; i < 5 * kThreads; ++i) sum += values[(i + threadIdx.x) % kThreads];
    }
    block.sync();
    values[threadIdx.x] += 1;
    if (threadIdx.x < team) out[threadIdx.x] += sum != 5 * kThreads * (values[threadIdx.x] - 1);
    block.sync();
    if (threadIdx.x == 0) team += 3;
    block.sync();
  }
}

CORRECT(BarriersThatLanesReachApart) {
  int* wrong = Zeroed<int>(kThreads);
  GrowingTeam<<<1, kThreads>>>(wrong);
  for (int thread = 0; thread < kThreads; ++thread) REQUIRE(ValueAt(wrong + thread) == 0);
}

CORRECT(LookAlikes) {
  int* out = Zeroed<int>(kThreads);
  for (int launch = 0; launch < 5; ++launch) Agreeable<<<9, kThreads>>>(out, 1);
  REQUIRE(ValueAt(out) == kThreads + 7 * 32);
  ByTiles<<<3, kThreads>>>(out);
  REQUIRE(ValueAt(out) == 33);
}

__global__ void RaceInOneBlock(int* out, unsigned racing_block) {
  __shared__ int slots[kThreads];
  slots[threadIdx.x] = threadIdx.x;  // ACCESS
  if (blockIdx.x != racing_block) __syncthreads();
  out[threadIdx.x] = slots[threadIdx.x ^ 64];
}

BUGGY(RaceInAnyBlock, "shared-race", "races=all") {
  RaceInOneBlock<<<20000, kThreads>>>(Zeroed<int>(kThreads), bug ? 777 : ~0u);  // BUG
  CHECK(cudaDeviceSynchronize());
}
