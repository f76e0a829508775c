// kind: none
// One function reads global, local, parameter, static shared and 100 KiB of dynamic shared memory.
#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

constexpr int threads = 64, dynamicInts = 100 * 1024 / sizeof(int);
struct Params {
  const int* global;
  int globalInts, localInts, values[13];
};

__device__ __noinline__ int sum(const int* from, int n) {
  int total = 0;
  for (int i = 0; i < n; i++) total += from[i];
  return total;
}

__global__ void everySpace(const __grid_constant__ Params params, int* out) {
  __shared__ int fixed[threads];
  extern __shared__ int dynamic[];
  int local[9];
  for (int i = 0; i < params.localInts; i++) local[i] = threadIdx.x;
  fixed[threadIdx.x] = 2;
  for (int i = threadIdx.x; i < dynamicInts; i += threads) dynamic[i] = 3;
  __syncthreads();
  const int* spaces[5] = {params.global, local, params.values, fixed, dynamic};
  const int sizes[5] = {params.globalInts, params.localInts, 13, threads, dynamicInts};
  const int which = threadIdx.x % 5;
  out[threadIdx.x] = sum(spaces[which], sizes[which]) + sum(dynamic + dynamicInts - 1, 1);
}

int main() {
  const int n = 1001, bytes = dynamicInts * sizeof(int);
  std::vector<int> ones(n, 1);
  int *in, *out, got[threads];
  CU(cudaMalloc(&in, n * sizeof(int)));
  CU(cudaMalloc(&out, sizeof got));
  CU(cudaMemcpy(in, ones.data(), n * sizeof(int), cudaMemcpyHostToDevice));
  Params params = {in, n, 9, {}};
  for (int& value : params.values) value = 7;
  CU(cudaFuncSetAttribute(everySpace, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  everySpace<<<1, threads, bytes>>>(params, out);
  CU(cudaGetLastError());
  CU(cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost));
  for (int t = 0; t < threads; t++) {
    const int want[5] = {n, 9 * t, 7 * 13, 2 * threads, 3 * dynamicInts};
    EXPECT(got[t] == want[t % 5] + 3);
  }
  CU(cudaFree(in));
  CU(cudaFree(out));
}
