// Many small tests in one CUDA program. `PROGRAM NAME... [fixed]` runs some with their bugs, or
// without. test_scenarios.py finds them here in the source, and holds each to these marks, which
// end a line of the scenario or of the code between it and the scenario before:
//   BUG     every such line is in the stack of a finding, and every finding has one in its stack
//   ACCESS  every such line is the device line of a finding
//   ALLOC, FREE, CAPTURED  the line is in a finding's stack of the allocation, free or graph node
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

// `kinds` is "kind" or "kind|kind". A further string holds the checker's options for the run.
// As a context is slow to make, those of a file share one process, unless they have options or say
// ALONE in that place.
#define BUGGY(name, kinds, ...) SCENARIO(name)
#define CORRECT(name, ...) SCENARIO(name)
// One with a test of its own.
#define SCENARIO(name)                                         \
  static void name();                                          \
  static const bool registered_##name = Register(#name, name); \
  static void name()

// REQUIRE must hold in every run; EXPECT and CHECK only without the bug.
#define REQUIRE(condition) ((condition) ? void() : Fail(__FILE__, __LINE__, #condition, 0))
#define EXPECT(condition) ((condition) || bug ? void() : Fail(__FILE__, __LINE__, #condition, 0))
#define CHECK(call) CheckStatus(call, __FILE__, __LINE__, #call)

extern bool bug;

bool Register(const char* name, void (*run)());
[[noreturn]] void Fail(const char* file, int line, const char* text, int status);
void CheckStatus(int status, const char* file, int line, const char* text);

template <typename T>
T* Zeroed(size_t count) {
  T* device = nullptr;
  CHECK(cudaMalloc(&device, count * sizeof(T)));
  CHECK(cudaMemset(device, 0, count * sizeof(T)));
  CHECK(cudaStreamSynchronize(nullptr));
  return device;
}

template <typename T>
T* Uploaded(const T* host, size_t count) {
  T* device = nullptr;
  CHECK(cudaMalloc(&device, count * sizeof(T)));
  CHECK(cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyDefault));
  CHECK(cudaStreamSynchronize(nullptr));
  return device;
}

// Waits for the whole device first.
template <typename T>
T ValueAt(const T* device) {
  T value{};
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault));
  return value;
}

inline cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// Work queued on `later` from now on waits for the work queued on `earlier` so far.
inline void Order(cudaStream_t earlier, cudaStream_t later) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, earlier));
  CHECK(cudaStreamWaitEvent(later, event));
  CHECK(cudaEventDestroy(event));
}

#ifdef __CUDACC__
// Long enough for the host to run far ahead.
__device__ inline void Dawdle() {
  for (const long long start = clock64(); clock64() - start < 50'000'000;) __nanosleep(1000);
}

static __global__ void Fill(int* to, int value) {
  to[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

static __global__ void Add(const int* from, int* to) { to[threadIdx.x] += from[threadIdx.x]; }
#endif
