// kind: none
// Memory allocated while a green context is current belongs to the primary context, and outlives
// it.
#include <cuda.h>

#include <cstdio>

__global__ void fill(int* data, int value) { data[threadIdx.x] = value; }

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
  setbuf(stdout, nullptr);
  cudaFree(nullptr);
  const CUgreenCtx green = makeGreen();
  CUcontext context;
  cuCtxFromGreenCtx(&context, green);
  cuCtxPushCurrent(context);
  int *data, got[32] = {};
  cudaMalloc(&data, sizeof got);
  fill<<<1, 32>>>(data, 1);
  cudaDeviceSynchronize();
  cuCtxPopCurrent(&context);
  printf("destroy %d\n", cuGreenCtxDestroy(green));

  fill<<<1, 32>>>(data, 2);
  const cudaError_t copied = cudaMemcpy(got, data, sizeof got, cudaMemcpyDeviceToHost);
  printf("copy %s, value %d\n", cudaGetErrorName(copied), got[31]);
  const cudaError_t freed = cudaFree(data);
  printf("free %s\n", cudaGetErrorName(freed));
  return copied != cudaSuccess || freed != cudaSuccess || got[31] != 2;
}
