// kind: out-of-bounds-write
// The grid is rounded up to whole blocks and the kernel has no i < n guard.
#include <cstring>
#include <vector>

__global__ void ramp(float* out, int n, bool guarded) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (guarded && i >= n) return;
  out[i] = 2.0f * i;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 1000;
  float* out;
  cudaMalloc(&out, n * sizeof(float));

  ramp<<<(n + 255) / 256, 256>>>(out, n, fixed);  // BUG

  std::vector<float> got(n);
  cudaMemcpy(got.data(), out, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(out);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == 2.0f * i;
  return fixed && !ok;
}
