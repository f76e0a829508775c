// kind: none
// cuCtxDetach only drops the count that cuCtxAttach raised (PyCUDA's Context.attach does this).
#include <cuda.h>

#include <cstdio>
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

__global__ void fill(int* data, int value) { data[threadIdx.x] = value; }

int main() {
  CUcontext context, same;
  cuInit(0);
  cuCtxCreate(&context, nullptr, 0, 0);
  int *data, got = 0;
  cudaMalloc(&data, 128);
  fill<<<1, 32>>>(data, 5);
  const CUresult attached = cuCtxAttach(&same, 0), detached = cuCtxDetach(same);
  const cudaError_t copied = cudaMemcpy(&got, data, sizeof got, cudaMemcpyDeviceToHost);
  printf("attach %d, detach %d, copy %s, value %d\n", attached, detached, cudaGetErrorName(copied),
         got);
  return got != 5 || cudaFree(data) != cudaSuccess;
}
