// Work in two streams on the same bytes, beside the ways of sharing memory that are correct.
#include <cublas_v2.h>

#include <cassert>
#include <cstring>
#include <vector>

#include "tests/gpu/scenarios/scenario.h"

constexpr int kThreads = 256, kBlocks = 64, kCount = kThreads * kBlocks;
constexpr int kBytes = kCount * sizeof(int);

__global__ void Produce(int* to, int first) {
  to[first + blockIdx.x * blockDim.x + threadIdx.x] = 1;  // ACCESS
}

BUGGY(PlainCopyDoesNotWait, "stream-race") {
  const cudaStream_t stream = NewStream();
  int* data = Zeroed<int>(kCount);
  std::vector<int> host(kCount);
  Produce<<<kBlocks, kThreads, 0, stream>>>(data, 0);  // BUG
  if (!bug) CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemcpy(host.data(), data, kBytes, cudaMemcpyDeviceToHost));
  CHECK(cudaDeviceSynchronize());
}

__global__ void Consume(const int* from, int* to) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i] + 1;  // ACCESS
}

BUGGY(KernelDoesNotWaitForKernel, "stream-race") {
  const cudaStream_t first = NewStream(), second = NewStream();
  int *data = Zeroed<int>(kCount), *out = Zeroed<int>(kCount);
  Produce<<<kBlocks, kThreads, 0, first>>>(data, 0);
  if (!bug) Order(first, second);
  Consume<<<kBlocks, kThreads, 0, second>>>(data, out);  // BUG
  EXPECT(ValueAt(out) == 2);
}

BUGGY(RaceLateInALoop, "stream-race") {
  const cudaStream_t copy = NewStream(), compute = NewStream();
  int *data = Zeroed<int>(kCount), *out = Zeroed<int>(kCount);
  for (int round = 0; round < 30; ++round) {
    if (!bug || round < 20) Order(compute, copy);
    CHECK(cudaMemsetAsync(data, 0, kBytes, copy));
    Order(copy, compute);
    Consume<<<kBlocks, kThreads, 0, compute>>>(data, out);  // BUG
  }
  CHECK(cudaDeviceSynchronize());
}

BUGGY(ChunksOverlap, "stream-race") {
  const cudaStream_t first = NewStream(), second = NewStream();
  int* data = Zeroed<int>(kCount);
  CHECK(cudaMemsetAsync(data, 0, kBytes / 2 + bug, first));
  CHECK(cudaMemsetAsync(data + kCount / 2, 1, kBytes / 2, second));  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(ReplayDoesNotWait, "stream-race") {
  const cudaStream_t copy = NewStream(), compute = NewStream();
  int *data = Zeroed<int>(kCount), *out = Zeroed<int>(kCount);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(compute, cudaStreamCaptureModeGlobal));
  Consume<<<kBlocks, kThreads, 0, compute>>>(data, out);
  CHECK(cudaStreamEndCapture(compute, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaMemsetAsync(data, 0, kBytes, copy));
  if (!bug) Order(copy, compute);
  CHECK(cudaGraphLaunch(executable, compute));  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(CublasDoesNotWait, "stream-race|uninitialized-read") {
  constexpr int kSide = 64;
  const cudaStream_t copy = NewStream(), compute = NewStream();
  const float one = 1, beta = bug;
  float *a = Zeroed<float>(kSide * kSide), *c;
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  CHECK(cublasSetStream(blas, compute));
  CHECK(cudaMalloc(&c, kSide * kSide * sizeof(float)));
  CHECK(cudaMemsetAsync(a, 0, kSide * sizeof(float), copy));
  if (!bug) Order(copy, compute);
  const auto n = CUBLAS_OP_N;
  cublasSgemm(blas, n, n, kSide, kSide, kSide, &one, a, kSide, a, kSide, &beta, c, kSide);  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(PinnedFreedInFlight, "stream-race") {
  const cudaStream_t stream = NewStream();
  int *data = Zeroed<int>(kCount), *pinned;
  CHECK(cudaMallocHost(&pinned, kBytes));
  CHECK(cudaMemcpyAsync(data, pinned, kBytes, cudaMemcpyDefault, stream));  // BUG
  if (!bug) CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaFreeHost(pinned));
}

CORRECT(ChunksOfOneBuffer) {
  int *data = Zeroed<int>(4 * kCount), *pinned;
  CHECK(cudaMallocHost(&pinned, 4 * kBytes));
  const cudaStream_t streams[] = {NewStream(), NewStream(), NewStream(), NewStream()};
  for (int launch = 0; launch < 400; ++launch) {
    const int first = launch % 4 * kCount;
    const cudaStream_t stream = streams[launch % 4];
    CHECK(cudaMemcpyAsync(data + first, pinned + first, kBytes, cudaMemcpyDefault, stream));
    Produce<<<kBlocks, kThreads, 0, stream>>>(data, first);
    CHECK(cudaMemcpyAsync(pinned + first, data + first, kBytes, cudaMemcpyDefault, stream));
  }
  REQUIRE(ValueAt(data + 3 * kCount) == 1);
}

__global__ void Raise(volatile int* flag) { *flag = 1; }

__global__ void AwaitFlag(const volatile int* flag) {
  for (int tries = 0; *flag == 0 && tries < 1'000'000; ++tries) __nanosleep(1000);
}

CORRECT(OrderedByFlag) {
  const cudaStream_t first = NewStream(), second = NewStream();
  int *data = Zeroed<int>(kCount), *out = Zeroed<int>(kCount), *flag = Zeroed<int>(1);
  Raise<<<1, 1>>>(out);  // Loading a kernel may wait for those that run.
  CHECK(cudaDeviceSynchronize());
  AwaitFlag<<<1, 1, 0, second>>>(flag);
  Consume<<<kBlocks, kThreads, 0, second>>>(data, out);
  CHECK(cudaMemsetAsync(data, 0, kBytes, first));
  Raise<<<1, 1, 0, first>>>(flag);
  REQUIRE(ValueAt(out) == 1);
}

BUGGY(RefilledUnderACopyByCublas, "stream-race") {
  const cudaStream_t stream = NewStream();
  int *data = Zeroed<int>(kCount), *pinned;
  CHECK(cudaMallocHost(&pinned, kBytes));
  std::memset(pinned, 1, kBytes);
  REQUIRE(cublasSetVectorAsync(kCount, sizeof(int), pinned, 1, data, 1, stream) == 0);  // BUG
  if (!bug) CHECK(cudaStreamSynchronize(stream));
  std::memset(pinned, 2, kBytes);
  CHECK(cudaStreamSynchronize(stream));
}

CORRECT(FilledByCallback) {
  const cudaStream_t stream = NewStream();
  int *data = Zeroed<int>(kCount), *pinned;
  CHECK(cudaMallocHost(&pinned, kBytes));
  const auto refill = [](void* buffer) {
    std::memset(buffer, *static_cast<char*>(buffer) + 1, kBytes);
  };
  for (int round = 0; round < 3; ++round) {
    CHECK(cudaLaunchHostFunc(stream, refill, pinned));
    CHECK(cudaMemcpyAsync(data, pinned, kBytes, cudaMemcpyDefault, stream));
  }
  CHECK(cudaDeviceSynchronize());
}

__global__ void Insist(int value) {
  assert(value == 1);  // ACCESS
}

SCENARIO(FailedAssert) {
  int* data = Zeroed<int>(kCount);
  Produce<<<kBlocks, kThreads>>>(data, 0);
  Insist<<<1, 1>>>(!bug);  // BUG
  Produce<<<kBlocks, kThreads>>>(data, 0);
  cudaDeviceSynchronize();
}
