// kind: out-of-bounds-write
// A correct phase uses device malloc from many call paths. A later kernel has a plain overrun.
#include <cstring>

__global__ void useScratch(int* out) {
  volatile int* scratch = (int*)malloc(64 * sizeof(int));
#pragma unroll
  for (int i = 0; i < 64; i++) scratch[i] = i;
  *out = scratch[5];
  free((void*)scratch);
}

// Stands for any code that reaches the kernel by many paths: divide and conquer, or a test suite.
void solve(int depth, int* out) {
  if (depth == 0) return useScratch<<<1, 1>>>(out);
  solve(depth - 1, out);
  solve(depth - 1, out);
}

// Likewise with a heap pointer that has been on the host, as a handle.
__global__ void makeScratch(int** handle) { *handle = (int*)malloc(64 * sizeof(int)); }
__global__ void clearScratch(volatile int* scratch) {
#pragma unroll
  for (int i = 0; i < 64; i++) scratch[i] = 0;
}
void sweep(int depth, int* scratch) {
  if (depth == 0) return clearScratch<<<1, 1>>>(scratch);
  sweep(depth - 1, scratch);
  sweep(depth - 1, scratch);
}

__global__ void fill(int* data, int n) {
  if (threadIdx.x < n) data[threadIdx.x] = 1;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  int *data, **handle, *scratch;
  cudaMalloc(&data, 250 * sizeof(int));
  cudaMalloc(&handle, sizeof scratch);
  solve(7, data);
  makeScratch<<<1, 1>>>(handle);
  cudaMemcpy(&scratch, handle, sizeof scratch, cudaMemcpyDeviceToHost);
  sweep(7, scratch);
  fill<<<1, 256>>>(data, fixed ? 250 : 256);  // BUG
  return cudaDeviceSynchronize() != cudaSuccess && fixed;
}
