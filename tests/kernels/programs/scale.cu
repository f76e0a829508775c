// The module that load_routes loads.
__device__ float bias;
__constant__ float factor = 1.1f;

#ifdef LINKED
__device__ float Fetch(const volatile float* data, int index);
#else
#include "fetch.cu"
#endif

// The first parameter leaves a hole before the second, and the last one a hole after itself.
extern "C" __global__ void Scale(char stride, float* data, int count) {
  const int index = threadIdx.x * stride;
  if (index >= count) return;
  const float value = Fetch(data, index);
  volatile float on_stack[5];
  on_stack[index % 5] = value;
  if (index < 100) data[index] = on_stack[index % 5] * factor + bias;
}
