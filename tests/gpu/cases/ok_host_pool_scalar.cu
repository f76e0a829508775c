// kind: none
// CUDA 13's stream-ordered pools also hand out pinned host memory, which is fine for a host alpha.
#include <cublas_v2.h>

#include <cstdio>

int main() {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeHost, 0};
  cudaMemPool_t pool;
  if (cudaMemPoolCreate(&pool, &properties) != cudaSuccess) return 2;
  float *alpha, *x, got = 3;
  cudaMallocFromPoolAsync(&alpha, sizeof(float), pool, 0);
  cudaMalloc(&x, sizeof got);
  cudaMemcpy(x, &got, sizeof got, cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  *alpha = 2;
  cublasHandle_t handle;
  cublasCreate(&handle);
  const cublasStatus_t status = cublasSscal(handle, 1, alpha, x, 1);
  cudaMemcpy(&got, x, sizeof got, cudaMemcpyDeviceToHost);
  printf("status %d, value %g\n", status, got);
  return got != 6;
}
