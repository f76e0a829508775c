// kind: none
// cudaFree waits for the kernel, though the buffer was allocated while a green context was current.
#include <cuda.h>

#include <cstdio>

__global__ void slowFill(int* data, int value) {
  for (long long start = clock64(); clock64() - start < 400000000;) {
  }
  data[threadIdx.x] = value;
}

static CUgreenCtx makeGreen() {
  CUdevResource all, part;
  CUdevResourceDesc description;
  CUgreenCtx green = nullptr;
  unsigned groups = 1;
  cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 16);
  cuDevResourceGenerateDesc(&description, &part, 1);
  cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  return green;
}

int main() {
  cudaStream_t plain;
  cudaStreamCreateWithFlags(&plain, cudaStreamNonBlocking);
  CUcontext context;
  cuCtxFromGreenCtx(&context, makeGreen());
  int* data;
  cuCtxPushCurrent(context);
  cudaMalloc(&data, 128);
  cuCtxPopCurrent(&context);
  slowFill<<<1, 32, 0, plain>>>(data, 7);
  cudaFree(data);
  const cudaError_t after = cudaStreamQuery(plain), end = cudaDeviceSynchronize();
  printf("stream after the free: %s; at the end: %s\n", cudaGetErrorName(after),
         cudaGetErrorName(end));
  return after != cudaSuccess || end != cudaSuccess;
}
