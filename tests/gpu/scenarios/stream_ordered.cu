// cudaMallocAsync and memory pools, where what is live depends on stream order.
#include "tests/gpu/scenarios/scenario.h"

constexpr int kCount = 100, kBytes = kCount * sizeof(int);

int* Pooled(cudaStream_t stream, int value) {
  int* data = nullptr;
  CHECK(cudaMallocAsync(&data, kBytes, stream));
  Fill<<<1, kCount, 0, stream>>>(data, value);
  return data;
}

__global__ void SlowAdd(const int* from, int* to) {
  Dawdle();
  to[threadIdx.x] += from[threadIdx.x];
}

__global__ void Overrun(int* data) {
  data[threadIdx.x] = 1;  // ACCESS
}

BUGGY(PoolOverrun, "out-of-bounds-write") {
  const cudaStream_t stream = NewStream();
  cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned};
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool;
  CHECK(cudaMemPoolCreate(&pool, &properties));
  int *data, *neighbour, *own;
  CHECK(cudaMallocAsync(&data, 512, stream));  // ALLOC
  CHECK(cudaMallocAsync(&neighbour, 512, stream));
  CHECK(cudaMallocFromPoolAsync(&own, kBytes, pool, stream));
  Overrun<<<1, 128 + bug, 0, stream>>>(data);            // BUG
  Overrun<<<1, kCount + bug, 0, stream>>>(own);          // BUG
  CHECK(cudaMemsetAsync(own, 0, kBytes + bug, stream));  // BUG
  for (int* block : {data, neighbour, own}) CHECK(cudaFreeAsync(block, stream));
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
  CHECK(cudaMemPoolDestroy(pool));
}

BUGGY(UseAfterFreeAsync, "use-after-free") {
  const cudaStream_t stream = NewStream();
  int *out = Zeroed<int>(kCount), *data = Pooled(stream, 1);
  if (bug) cudaFreeAsync(data, stream);             // FREE
  Add<<<1, kCount, 0, stream>>>(data, out);         // BUG
  CHECK(cudaMemsetAsync(data, 0, kBytes, stream));  // BUG
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
}

BUGGY(DoubleFreeAsync, "double-free") {
  const cudaStream_t stream = NewStream();
  int* data = Pooled(stream, 1);
  CHECK(cudaFreeAsync(data, stream));    // FREE
  if (bug) cudaFreeAsync(data, stream);  // BUG
  CHECK(cudaStreamSynchronize(stream));
}

BUGGY(FreeAsyncOvertakesAKernel, "use-after-free") {
  const cudaStream_t owner = NewStream(), worker = NewStream(), middle = NewStream();
  int *out = Zeroed<int>(kCount), *data = Pooled(owner, 1);
  Order(owner, worker);
  if (bug) Order(worker, middle);
  SlowAdd<<<1, kCount, 0, worker>>>(data, out);  // BUG
  if (!bug) Order(worker, middle);
  Order(middle, owner);
  CHECK(cudaFreeAsync(data, owner));  // FREE
  EXPECT(ValueAt(out) == 1);
}

BUGGY(FreeAsyncOvertakesACopy, "use-after-free") {
  const cudaStream_t owner = NewStream(), worker = NewStream();
  int *out = Zeroed<int>(kCount), *data = Pooled(owner, 1);
  Order(owner, worker);
  SlowAdd<<<1, kCount, 0, worker>>>(out, out);
  CHECK(cudaMemcpyAsync(out, data, kBytes, cudaMemcpyDefault, worker));  // BUG
  if (!bug) Order(worker, owner);
  CHECK(cudaFreeAsync(data, owner));
  EXPECT(ValueAt(out) == 1);
}

CORRECT(EveryWayToOrderAFree) {
  const cudaStream_t owner = NewStream(), worker = NewStream();
  cudaStream_t blocking;
  cudaEvent_t event;
  CHECK(cudaStreamCreate(&blocking));
  CHECK(cudaEventCreate(&event));
  int *out = Zeroed<int>(kCount), rounds = 0, host;
  const auto round = [&](cudaStream_t user, cudaStream_t freer, auto wait) {
    int* data = Pooled(user, 1);
    SlowAdd<<<1, kCount, 0, user>>>(data, out);
    CHECK(cudaEventRecord(event, user));
    wait();
    CHECK(cudaFreeAsync(data, freer));
    EXPECT(ValueAt(out) == ++rounds);
  };
  round(worker, owner, [&] { CHECK(cudaStreamSynchronize(worker)); });
  round(worker, owner, [&] { CHECK(cudaEventSynchronize(event)); });
  round(worker, owner, [&] { CHECK(cudaDeviceSynchronize()); });
  round(worker, owner, [&] {
    while (cudaEventQuery(event) == cudaErrorNotReady) continue;
  });
  round(worker, owner, [&] {
    while (cudaStreamQuery(worker) == cudaErrorNotReady) continue;
  });
  round(blocking, nullptr, [] {});
  round(nullptr, blocking, [] {});
  round(cudaStreamPerThread, cudaStreamLegacy, [] {});
  round(blocking, owner, [&] { CHECK(cudaMemcpy(&host, out, 4, cudaMemcpyDeviceToHost)); });
  round(worker, owner, [&] { CHECK(cudaMemcpyAsync(&host, out, 4, cudaMemcpyDefault, worker)); });
  round(worker, owner, [&] {
    static volatile bool done;
    CHECK(cudaLaunchHostFunc(
        worker, [](void*) { done = true; }, nullptr));
    while (!done) continue;
  });
}

__global__ void Ignore(const int* unused, int* out) {
  Dawdle();
  *out = unused != nullptr;
}

CORRECT(AFreedPointerThatIsNeverFollowed) {
  const cudaStream_t owner = NewStream(), worker = NewStream();
  int *out = Zeroed<int>(1), *data = Pooled(owner, 1);
  Ignore<<<1, 1, 0, worker>>>(data, out);
  CHECK(cudaFreeAsync(data, owner));
  Ignore<<<1, 1, 0, worker>>>(data, out);
  EXPECT(ValueAt(out) == 1);
}

__global__ void AddLast(int** slot, int count, int* sum) { *sum += (*slot)[count - 1]; }
__global__ void Publish(int** slot, int* data) { *slot = data; }

// The host is hundreds of allocations ahead when the first kernel runs.
CORRECT(OneAddressReusedAtManySizes) {
  const cudaStream_t stream = NewStream();
  int *sum = Zeroed<int>(kCount), **slot = Zeroed<int*>(1);
  for (int count = 300; count > 0; --count) {
    int* data;
    CHECK(cudaMallocAsync(&data, count * sizeof(int), stream));
    if (count == 299) SlowAdd<<<1, 1, 0, stream>>>(sum + 1, sum + 2);
    Fill<<<1, count, 0, stream>>>(data, 1);
    Publish<<<1, 1, 0, stream>>>(slot, data);
    AddLast<<<1, 1, 0, stream>>>(slot, count, sum);
    CHECK(cudaFreeAsync(data, stream));
  }
  EXPECT(ValueAt(sum) == 300);
}

CORRECT(FreesOfTheOtherFamily) {
  const cudaStream_t stream = NewStream();
  int *out = Zeroed<int>(kCount), *pooled = Pooled(stream, 2), *plain = Zeroed<int>(kCount);
  Add<<<1, kCount, 0, stream>>>(pooled, plain);
  SlowAdd<<<1, kCount, 0, stream>>>(plain, out);
  CHECK(cudaFreeAsync(plain, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaFree(pooled));
  EXPECT(ValueAt(out) == 2);
}

CORRECT(PoolStatisticsAndTrimming, ALONE) {
  const cudaStream_t stream = NewStream();
  cudaMemPool_t pool;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  uint64_t keep = UINT64_MAX, used, reserved;
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  void* data;
  CHECK(cudaMallocAsync(&data, 1 << 20, stream));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT(used == 1 << 20);
  CHECK(cudaFreeAsync(data, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemPoolTrimTo(pool, 0));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  EXPECT(reserved == 0);
  CHECK(cudaMallocAsync(&data, 0, stream));
  CHECK(cudaFreeAsync(data, stream));
  EXPECT(ValueAt(Zeroed<int>(1)) == 0);
}
