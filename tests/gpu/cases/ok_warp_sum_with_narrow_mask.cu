// kind: none
// may report: barrier-misuse
// A full warp sums with the mask 0xff where 0xffffffff was meant. That is undefined, but no memory
// error, and it passes both on its own and under compute-sanitizer.
#include <cstdio>

__global__ void sumAll(const int* values, int n, int* total) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  int mine = 0;
  if (at < n) mine = values[at];
  int ofWarp = __reduce_add_sync(0xff, mine);
  if (threadIdx.x % 32 == 0) atomicAdd(total, ofWarp);
}

int main() {
  const int n = 4096;
  int *values, *total, got = 0;
  cudaMalloc(&values, n * sizeof(int));
  cudaMalloc(&total, sizeof(int));
  cudaMemset(values, 0, n * sizeof(int));
  cudaMemset(values, 1, 1);
  cudaMemset(total, 0, sizeof(int));
  sumAll<<<n / 256, 256>>>(values, n, total);
  cudaError_t status = cudaMemcpy(&got, total, sizeof(int), cudaMemcpyDeviceToHost);
  printf("%s, total %d\n", cudaGetErrorName(status), got);
  cudaFree(values);
  cudaFree(total);
  return status != cudaSuccess || got != 1;
}
