// A kernel with 512 bytes of static shared memory and three ints of dynamic, of the kind that only
// ever says "unspecified launch failure". With --bug, the launch asks for 3 bytes, not 3 ints.
#include "examples/example.h"

constexpr int kThreads = 128, kClasses = 3;

__global__ void SumByClass(int* sums) {
  __shared__ int values[kThreads];
  extern __shared__ int partial[];
  values[threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x < kClasses) {
    int sum = 0;
    for (int i = threadIdx.x; i < kThreads; i += kClasses) sum += values[i];
    partial[threadIdx.x] = sum;  // ACCESS
  }
  __syncthreads();
  if (threadIdx.x < kClasses) sums[threadIdx.x] = partial[kClasses - 1 - threadIdx.x];
}

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  int *sums, got[kClasses] = {};
  CHECK(cudaMalloc(&sums, sizeof got));
  SumByClass<<<1, kThreads, bug ? kClasses : kClasses * sizeof(int)>>>(sums);  // BUG
  cudaMemcpy(got, sums, sizeof got, cudaMemcpyDeviceToHost);
  cudaFree(sums);
  return Verdict(got[0] + got[1] + got[2] == kThreads * (kThreads - 1) / 2, bug);
}
