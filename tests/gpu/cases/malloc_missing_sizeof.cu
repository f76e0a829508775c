// kind: out-of-bounds-write
// cudaMalloc is given the element count, so the buffer is one eighth of the size needed.
#include <cstring>
#include <vector>

__global__ void setMasses(double* mass, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) mass[i] = 1.0 + i;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 2000;
  const size_t bytes = fixed ? n * sizeof(double) : n;
  double* mass;
  cudaMalloc(&mass, bytes);

  setMasses<<<(n + 255) / 256, 256>>>(mass, n);  // BUG

  std::vector<double> got(n);
  cudaMemcpy(got.data(), mass, bytes, cudaMemcpyDeviceToHost);
  cudaFree(mass);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == 1.0 + i;
  return fixed && !ok;
}
