// kind: use-after-free
// A freed managed buffer is prefetched. The driver refuses that natively; under cudaguard it
// succeeds in silence.
#include <cstdio>
#include <cstring>

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  float* data;
  cudaMallocManaged(&data, 1000);
  if (!fixed) cudaFree(data);
  const cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
  const cudaError_t status = cudaMemPrefetchAsync(data, 1000, device, 0);  // BUG
  printf("%s\n", cudaGetErrorName(status));
  return cudaDeviceSynchronize() != cudaSuccess;
}
