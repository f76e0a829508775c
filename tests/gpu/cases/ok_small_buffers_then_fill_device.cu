// kind: none
// alone: yes
// Needs the GPU to itself. It plans by cudaMemGetInfo, and leaves 512 MiB beside 600 small buffers.
#include <cstdio>

int main() {
  size_t free, total;
  cudaMemGetInfo(&free, &total);
  void* buffer;
  for (int i = 0; i < 600; i++) cudaMalloc(&buffer, 1000);
  const cudaError_t allocated = cudaMalloc(&buffer, free - (512 << 20));
  printf("malloc: %s\n", cudaGetErrorName(allocated));
  return allocated != cudaSuccess;
}
