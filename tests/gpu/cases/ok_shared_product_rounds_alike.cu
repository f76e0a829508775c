// kind: none
// One product feeds two subtractions, each of which has a second product. ptxas rounds the shared
// product and fuses the others; the host does the same, and expects the same bits.
#include <cmath>
#include <cstdio>
#include <vector>

__global__ void exchange(const float* xs, const float* ys, float* gain, float* loss, float rate) {
  int i = threadIdx.x;
  float x = xs[i], y = ys[i];
  float met = x * y;
  gain[i] = met - rate * x;
  loss[i] = rate * y - met;
}

int main() {
  const int n = 1024;
  const float rate = 0.37f;
  std::vector<float> host(4 * n);
  for (int i = 0; i < 2 * n; i++) host[i] = 1.f / (1.1f + i % 997 * 0.003f);
  float* all;
  cudaMalloc(&all, 4 * n * sizeof(float));
  cudaMemcpy(all, host.data(), 4 * n * sizeof(float), cudaMemcpyHostToDevice);
  exchange<<<1, n>>>(all, all + n, all + 2 * n, all + 3 * n, rate);
  cudaMemcpy(host.data(), all, 4 * n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(all);

  int different = 0;
  for (int i = 0; i < n; i++) {
    const float x = host[i], y = host[n + i];
    volatile float met = x * y;
    different += host[2 * n + i] != std::fma(-rate, x, float(met));
    different += host[3 * n + i] != std::fma(rate, y, -float(met));
  }
  printf("%d of %d results differ\n", different, 2 * n);
  return cudaGetLastError() != cudaSuccess || different;
}
