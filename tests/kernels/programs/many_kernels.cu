// A module that is large enough for its kernels to get their checks one by one.
#include <cassert>
#include <cstdio>
#include <utility>

#ifndef STEPS
#define STEPS 80
#endif

constexpr int kElements = 100;

__device__ int counter;
__device__ float weights[4] = {1, 2, 3, 4};
#ifdef WITH_CONSTANT
__constant__ float offset;
#endif

// The sine of a large number reads one of the compiler's tables.
template <int kStep>
__global__ void Step(float* data, int count) {
  __shared__ float staged[128];
  staged[threadIdx.x] = threadIdx.x < count ? data[threadIdx.x] : 0;
  __syncthreads();
  if (threadIdx.x < kElements) data[threadIdx.x] = sinf(staged[threadIdx.x ^ 1] * 1e7f + kStep);
}

extern "C" __global__ void Say(const float* data, int count) {
  assert(count > 0);
  if (threadIdx.x == 0) printf("first %.4f\n", data[0]);
}

#ifndef STATELESS
extern "C" __global__ void Count(float* data, int count) {
  if (threadIdx.x < count) atomicAdd(&counter, data[threadIdx.x] > -2);
}

extern "C" __global__ void Weigh(float* data, int /*count*/) {
  if (threadIdx.x < kElements) data[threadIdx.x] *= weights[threadIdx.x % 4] + counter;
}
#endif

#ifdef WITH_CONSTANT
extern "C" __global__ void Shift(float* data, int /*count*/) { data[0] += offset; }
#endif

#ifdef WITH_POINTERS
using Function = float (*)(float);
__device__ __noinline__ float Halve(float value) { return value / 2; }
__device__ __noinline__ float Negate(float value) { return -value; }

extern "C" __global__ void Choose(Function* chosen, int count) { *chosen = count ? Halve : Negate; }

extern "C" __global__ void Follow(float* data, int /*count*/) {
  if (threadIdx.x == 0) data[0] = data[1] = (*reinterpret_cast<Function*>(data))(data[2]);
}
#endif

using Kernel = void (*)(float*, int);

template <int... kStep>
Kernel StepAt(int step, std::integer_sequence<int, kStep...> /*all*/) {
  const Kernel kernels[] = {Step<kStep>...};
  return kernels[step];
}

Kernel StepAt(int step) { return StepAt(step, std::make_integer_sequence<int, STEPS>()); }
