// kind: out-of-bounds-write
// A slot number of -1 means "padding", but the kernel stores to it, just before the buffer.
#include <cstring>
#include <vector>

__global__ void storeRows(float* cache, const int* slots, int width, bool skipPadding) {
  int slot = slots[blockIdx.x], column = threadIdx.x;
  if (skipPadding && slot < 0) return;
  cache[slot * width + column] = 10.0f + slot;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int width = 16, n = 4 * width;
  const int hostSlots[5] = {2, 0, 3, 1, -1};
  int* slots;
  float* cache;
  cudaMalloc(&slots, sizeof hostSlots);
  cudaMalloc(&cache, n * sizeof(float));
  cudaMemcpy(slots, hostSlots, sizeof hostSlots, cudaMemcpyHostToDevice);

  storeRows<<<5, width>>>(cache, slots, width, fixed);  // BUG

  std::vector<float> got(n);
  cudaMemcpy(got.data(), cache, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(slots);
  cudaFree(cache);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == 10 + i / width;
  return fixed && !ok;
}
