// kind: out-of-bounds-write
// One thread too many, on a green context's stream, with no green context ever made current.
#include <cuda.h>

#include <cstring>

__global__ void fill(int* data) { data[threadIdx.x] = 1; }  // ACCESS

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  int* data;
  cudaMalloc(&data, 100 * sizeof(int));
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
  fill<<<1, fixed ? 100 : 101, 0, stream>>>(data);  // BUG
  cudaStreamSynchronize(stream);
  cuStreamDestroy(stream);
  cuGreenCtxDestroy(green);
  void* pinned;
  cudaMallocHost(&pinned, 64);
  return cudaFreeHost(pinned) != cudaSuccess || cudaFree(data) != cudaSuccess;
}
