// kind: none
// alone: yes
// cudaFreeAsync takes cudaMalloc's memory too, and does not wait for a kernel that waits for the
// host.
#include <cstdio>

__global__ void waitForHost(volatile int* flags) {
  for (long long start = clock64(); !flags[0];)
    if (clock64() - start > 4000000000) {
      flags[1] = 1;  // Gave up.
      return;
    }
}

int main() {
  cudaStream_t server, other;
  cudaStreamCreateWithFlags(&server, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  int *flags, *scratch;
  cudaMallocHost(&flags, 8);
  flags[0] = flags[1] = 0;
  cudaMalloc(&scratch, 128);
  waitForHost<<<1, 1, 0, server>>>(flags);
  const cudaError_t freed = cudaFreeAsync(scratch, other);
  *(volatile int*)flags = 1;
  cudaDeviceSynchronize();
  printf("free %s, kernel gave up: %d\n", cudaGetErrorName(freed), flags[1]);
  return freed != cudaSuccess || flags[1];
}
