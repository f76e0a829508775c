// kind: none
// cudaDeviceSynchronize also waits for green contexts (cuda.h, cuCtxSynchronize), so the free is
// ordered.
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
  cudaStream_t plain, partition;
  cudaStreamCreateWithFlags(&plain, cudaStreamNonBlocking);
  cuGreenCtxStreamCreate(&partition, makeGreen(), CU_STREAM_NON_BLOCKING, 0);
  int* data;
  cudaMallocAsync(&data, 128, plain);
  cudaDeviceSynchronize();
  slowFill<<<1, 32, 0, partition>>>(data, 7);
  cudaDeviceSynchronize();
  cudaFreeAsync(data, plain);
  const cudaError_t done = cudaStreamQuery(partition);
  printf("partition's stream after the device-wide wait: %s\n", cudaGetErrorName(done));
  return done != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess;
}
