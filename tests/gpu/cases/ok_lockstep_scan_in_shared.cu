// kind: none
// may report: shared-race
// A warp scan that relies on its lanes staying in step, as they do on their own.
#include <cstdio>
#include <vector>

// Each lane's running total, in the old style: a volatile buffer and no __syncwarp.
__device__ int runningTotal(volatile int* buffer, int mine) {
  const int lane = threadIdx.x % 32;
  if (lane == 31) buffer[64] = mine;
  buffer[lane] = 0;
  buffer[32 + lane] = mine;
#pragma unroll
  for (int reach = 1; reach < 32; reach *= 2)
    buffer[32 + lane] = buffer[32 + lane] + buffer[32 + lane - reach];
  return buffer[32 + lane];
}

__global__ void scanWarps(int* totals, int* spare) {
  __shared__ int buffers[4][65];
  int* buffer = spare ? spare : buffers[threadIdx.x / 32];
  totals[blockIdx.x * blockDim.x + threadIdx.x] = runningTotal(buffer, 1);
}

int main() {
  const int n = 2048 * 128;
  std::vector<int> got(n);
  int* totals;
  cudaMalloc(&totals, n * sizeof(int));
  scanWarps<<<n / 128, 128>>>(totals, nullptr);
  cudaMemcpy(got.data(), totals, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(totals);
  int wrong = 0;
  for (int i = 0; i < n; i++) wrong += got[i] != i % 32 + 1;
  printf("%d of %d totals are wrong\n", wrong, n);
  return cudaGetLastError() != cudaSuccess || wrong;
}
