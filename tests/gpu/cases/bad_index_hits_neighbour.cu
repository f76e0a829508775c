// kind: out-of-bounds-write (warning)
// One scatter index is out of range and its store lands inside another live allocation.
#include <cstdint>
#include <cstring>
#include <vector>

__global__ void mark(float* target, const int64_t* indices) {
  int64_t at = indices[threadIdx.x];
  target[at] = 1.0f;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 256;
  float *target, *bystander;
  int64_t* indices;
  cudaMalloc(&target, n * sizeof(float));
  cudaMalloc(&bystander, n * sizeof(float));
  cudaMalloc(&indices, 3 * sizeof(int64_t));
  cudaMemset(target, 0, n * sizeof(float));
  cudaMemset(bystander, 0, n * sizeof(float));

  // Stands in for unlucky data: this index reaches bystander[100] whatever the heap layout is.
  const int64_t unlucky = (intptr_t(bystander) - intptr_t(target)) / 4 + 100;
  const int64_t hostIndices[3] = {5, fixed ? 100 : unlucky, 200};
  cudaMemcpy(indices, hostIndices, sizeof hostIndices, cudaMemcpyHostToDevice);

  mark<<<1, 3>>>(target, indices);  // BUG

  std::vector<float> got(n), other(n);
  cudaMemcpy(got.data(), target, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaMemcpy(other.data(), bystander, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(target);
  cudaFree(bystander);
  cudaFree(indices);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == (i == 5 || i == 100 || i == 200) && other[i] == 0;
  return fixed && !ok;
}
