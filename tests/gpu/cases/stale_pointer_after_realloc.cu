// kind: use-after-free
// A cached pointer is written through after its buffer was freed and the same size reallocated.
#include <cstring>
#include <vector>

__global__ void fill(int* out, int value) {
  out[threadIdx.x] = value;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 512;
  const size_t bytes = n * sizeof(int);
  int *workspace, *results;
  cudaMalloc(&workspace, bytes);
  int* cached = workspace;

  // The allocator is likely to give the old workspace address to the unrelated results buffer.
  cudaFree(workspace);
  cudaMalloc(&results, bytes);
  cudaMemset(results, 0, bytes);
  cudaMalloc(&workspace, bytes);
  if (fixed) cached = workspace;

  fill<<<1, n>>>(cached, 9);  // BUG

  std::vector<int> got(n), other(n);
  cudaMemcpy(got.data(), workspace, bytes, cudaMemcpyDeviceToHost);
  cudaMemcpy(other.data(), results, bytes, cudaMemcpyDeviceToHost);
  cudaFree(workspace);
  cudaFree(results);
  bool ok = cudaGetLastError() == cudaSuccess;
  ok &= got == std::vector<int>(n, 9) && other == std::vector<int>(n, 0);
  return fixed && !ok;
}
