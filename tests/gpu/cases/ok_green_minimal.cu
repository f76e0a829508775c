// kind: none
// The plainest use of a green context: a stream, a launch, and a clean-up in the order that cuda.h
// asks for.
#include <cuda.h>

#include <cstdio>

__global__ void fill(int* data) { data[threadIdx.x] = 1; }

int main() {
  int* data;
  cudaMalloc(&data, 128);
  CUdevResource all, part;
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUstream stream;
  unsigned groups = 1;
  cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  cuDevSmResourceSplitByCount(&part, &groups, &all, nullptr, 0, 16);
  cuDevResourceGenerateDesc(&description, &part, 1);
  cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0);
  fill<<<1, 32, 0, stream>>>(data);
  cudaStreamSynchronize(stream);
  cuStreamDestroy(stream);
  cuGreenCtxDestroy(green);
  const cudaError_t freed = cudaFree(data);
  fprintf(stderr, "end of main: %s\n", cudaGetErrorName(freed));
  return freed != cudaSuccess;
}
