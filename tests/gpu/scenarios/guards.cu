// Kernels without inline checks, which only guard regions and canaries can catch.
#include <cupti.h>
#include <dlfcn.h>

#include <cstdlib>

#include "tests/gpu/scenarios/scenario.h"

__global__ void Poke(int* data, long index) { data[index] = 1; }
__global__ void Peek(const int* data, long index, int* out) { *out = data[index]; }
__global__ void Idle() { Dawdle(); }

BUGGY(CanaryAtSynchronise, "out-of-bounds-write", "inline=0") {
  int* data;
  CHECK(cudaMalloc(&data, 400));  // ALLOC
  Poke<<<1, 1>>>(data, 99);
  CHECK(cudaDeviceSynchronize());
  Poke<<<1, 1>>>(data, 99 + bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  Poke<<<1, 1>>>(data, 0);
  CHECK(cudaFree(data));
}

BUGGY(CanaryBeforeTheStart, "out-of-bounds-write", "inline=0") {
  const cudaStream_t stream = NewStream();
  Poke<<<1, 1, 0, stream>>>(Zeroed<int>(100), -bug);  // BUG
  REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess);
}

BUGGY(CanaryAtFree, "out-of-bounds-write", "inline=0") {
  int* data = Zeroed<int>(100);
  Poke<<<1, 1>>>(data, 99 + bug);  // BUG
  CHECK(cudaFree(data));
}

BUGGY(CanaryAtExit, "out-of-bounds-write", "inline=0") {
  Poke<<<1, 1>>>(Zeroed<int>(100), 99 + bug);  // BUG
}

BUGGY(CanaryAtReset, "out-of-bounds-write", "inline=0") {
  Poke<<<1, 1>>>(Zeroed<int>(100), 99 + bug);  // BUG
  CHECK(cudaDeviceReset());
}

__global__ void PokeThrough(int** table, long index) { table[0][index] = 1; }

BUGGY(CanaryOfAPointerInMemory, "out-of-bounds-write", "inline=0") {
  int* data = Zeroed<int>(100);
  PokeThrough<<<1, 1>>>(Uploaded(&data, 1), 99 + bug);  // BUG
  CHECK(cudaFree(data));
}

BUGGY(CanaryOnSharedPages, "out-of-bounds-write", "inline=0:guard_budget=0") {
  Poke<<<1, 1>>>(Zeroed<int>(128), 127 + bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(CanaryOnNativeMemory, "out-of-bounds-write", "inline=0:allocator=native") {
  Poke<<<1, 1>>>(Zeroed<int>(128), 127 + bug);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

BUGGY(FaultAmongInnocentLaunches, "device-fault", "inline=0") {
  int *data = Zeroed<int>(1024), *out = Zeroed<int>(1), host;
  for (int i = 0; i < 3; ++i) Poke<<<1, 1>>>(data, i);
  Idle<<<1, 1>>>();
  Peek<<<1, 1>>>(data, 1023 + bug, out);  // BUG
  for (int i = 0; i < 3; ++i) Fill<<<1, 1>>>(out, i);
  CHECK(cudaMemcpy(&host, out, sizeof host, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(data));
}

BUGGY(FaultWithoutCupti, "device-fault", "inline=0:cupti=0") {
  int* data = Zeroed<int>(1024);
  Poke<<<1, 1>>>(data, bug ? 50'000'000 : 0);  // BUG
  Fill<<<1, 1>>>(data, 0);
  CHECK(cudaFree(data));
}

BUGGY(FaultThatNobodyWaitsFor, "device-fault", "inline=0") {
  Poke<<<1, 1>>>(Zeroed<int>(1024), 1023 + bug);  // BUG
}

BUGGY(FaultSeenByPolling, "device-fault", "inline=0") {
  const cudaStream_t stream = NewStream();
  Poke<<<1, 1, 0, stream>>>(Zeroed<int>(1024), 1023 + bug);  // BUG
  while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
}

BUGGY(FaultOnFreedMemory, "device-fault|use-after-free", "inline=0") {
  int* data = Zeroed<int>(1 << 20);
  if (bug) cudaFree(data);
  Poke<<<1, 1>>>(data, 5);  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(FaultBeforeTheStart, "device-fault", "inline=0:guard=start") {
  Peek<<<1, 1>>>(Zeroed<int>(100), -bug, Zeroed<int>(1));  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(FaultInWhatWasSlack, "device-fault", "inline=0:align=16") {
  Peek<<<1, 1>>>(Zeroed<int>(100), 99 + bug, Zeroed<int>(1));  // BUG
  CHECK(cudaDeviceSynchronize());
}

BUGGY(FaultInASkippedKernel, "device-fault", "skip_kernels=Poke*") {
  int* data = Zeroed<int>(1024);
  Fill<<<1, 1>>>(data, 0);
  Poke<<<1, 1>>>(data, 1023 + bug);  // BUG
  CHECK(cudaDeviceSynchronize());
}

struct AllParameterBytes {
  int* data;
  long indices[4094];
};

__global__ void PokeLast(AllParameterBytes bulk) { bulk.data[bulk.indices[4093]] = 1; }

BUGGY(FaultWhereParametersLeaveNoRoomForChecks, "device-fault", ALONE) {
  AllParameterBytes bulk = {Zeroed<int>(1024)};
  bulk.indices[4093] = 1023 + bug;
  PokeLast<<<1, 1>>>(bulk);  // BUG
  EXPECT(ValueAt(bulk.data + 1023) == 1);
}

CORRECT(PaddingAllowsAnOverRead, "inline=0:pad=4096") {
  Peek<<<1, 1>>>(Zeroed<int>(1024), 2047, Zeroed<int>(1));
  CHECK(cudaDeviceSynchronize());
}

BUGGY(FaultWhileTheProgramHoldsCupti, "device-fault", "inline=0") {
  int* data = Zeroed<int>(1024);
  Fill<<<1, 1>>>(data, 0);
  CUpti_SubscriberHandle subscriber;
  int calls = 0;
  const CUpti_CallbackFunc count = [](void* calls, CUpti_CallbackDomain, CUpti_CallbackId,
                                      const void*) { ++*static_cast<int*>(calls); };
  REQUIRE(cuptiSubscribe(&subscriber, count, &calls) == CUPTI_SUCCESS);
  REQUIRE(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API) == CUPTI_SUCCESS);
  Poke<<<1, 1>>>(data, 1023 + bug);  // BUG
  CHECK(cudaDeviceSynchronize());
  REQUIRE(calls > 0);
  CHECK(cuptiUnsubscribe(subscriber));
}

void PokeFromDeeplyBoundLibrary(int* data, long index) {
  void* library = dlopen("$ORIGIN/libdeep_bound.so", RTLD_NOW | RTLD_DEEPBIND);
  REQUIRE(library != nullptr);
  reinterpret_cast<void (*)(int*, long)>(dlsym(library, "PokeFromLibrary"))(data, index);
}

BUGGY(OverrunInADeeplyBoundLibrary, "out-of-bounds-write", ALONE) {
  int* data = Zeroed<int>(1024);
  Fill<<<1, 1>>>(data, 0);
  PokeFromDeeplyBoundLibrary(data, 1023 + bug);  // BUG
  Fill<<<1, 1>>>(data, 0);
  EXPECT(ValueAt(data + 1023) == 1);
}

__global__ void SlowPoke(int* data, long index) {
  Dawdle();
  data[index] = 1;
}
__global__ void LongIdle() {
  for (int i = 0; i < 20; ++i) Dawdle();
}

SCENARIO(FaultWithSeveralStreams) {
  int* data = Zeroed<int>(1024);
  // Loading a kernel may wait for the others, so each is loaded first.
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, SlowPoke));
  CHECK(cudaFuncGetAttributes(&attributes, LongIdle));
  const cudaStream_t finished = NewStream(), bystander = NewStream(), culprit = NewStream();
  Fill<<<1, 1, 0, finished>>>(data, 0);
  CHECK(cudaStreamSynchronize(finished));
  LongIdle<<<1, 1, 0, bystander>>>();
  SlowPoke<<<1, 1, 0, culprit>>>(data, 1023 + bug);  // BUG
  CHECK(cudaDeviceSynchronize());
}

SCENARIO(CanaryAfterSeveralLaunches) {
  int *data = Zeroed<int>(100), *out = Zeroed<int>(1);
  Fill<<<1, 1>>>(data, 0);
  CHECK(cudaDeviceSynchronize());
  Poke<<<1, 1>>>(data, 99 + bug);  // BUG
  Peek<<<1, 1>>>(data, 0, out);
  CHECK(cudaDeviceSynchronize());
  if (bug) std::abort();
}
