// kind: out-of-bounds-read
// flags: -G -arch=native
// One kernel has a 4-byte static shared variable and another has dynamic shared
// memory. The bug is in a third.
#include <cstring>

__global__ void spreadFirst(int* values) {
  __shared__ int first;
  if (threadIdx.x == 0) first = values[0];
  __syncthreads();
  values[threadIdx.x] = first;
}

__global__ void mirror(int* values) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void takeNext(const int* values, int* next) {
  next[threadIdx.x] = values[threadIdx.x + 1];  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 100;
  int *values, *next;
  cudaMalloc(&values, n * sizeof(int));
  cudaMalloc(&next, n * sizeof(int));
  cudaMemset(values, 0, n * sizeof(int));
  spreadFirst<<<1, n>>>(values);
  mirror<<<1, n, n * sizeof(int)>>>(values);

  takeNext<<<1, fixed ? n - 1 : n>>>(values, next);  // BUG

  bool ok = cudaDeviceSynchronize() == cudaSuccess;
  cudaFree(values);
  cudaFree(next);
  return fixed && !ok;
}
