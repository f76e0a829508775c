// kind: none
// f2c's idiom for a Fortran matrix: a -= 1 + lda, then a[i + j * lda] with i and j from 1.
// Every access is inside the matrix. Tried with each allocator.
#include <cstdio>
#include <vector>

const int n = 64, bytes = n * n * sizeof(float);

__global__ void bump(float* a, int lda) { a[(threadIdx.x + 1) + (blockIdx.x + 1) * lda] += 1; }

template <typename Allocate>
int wrong(const char* name, Allocate allocate) {
  float* matrices[3];
  for (float*& matrix : matrices) {
    allocate(&matrix);
    cudaMemset(matrix, 0, bytes);
  }
  bump<<<n, n>>>(matrices[1] - (1 + n), n);
  std::vector<float> got(n * n);
  cudaMemcpy(got.data(), matrices[1], bytes, cudaMemcpyDefault);
  int count = 0;
  for (float value : got) count += value != 1;
  printf("%s: %d of %d wrong\n", name, count, n * n);
  return count;
}

int main() {
  int count = wrong("cudaMalloc", [](float** p) { cudaMalloc(p, bytes); });
  count += wrong("cudaMallocManaged", [](float** p) { cudaMallocManaged(p, bytes); });
  count += wrong("cudaMallocAsync", [](float** p) { cudaMallocAsync(p, bytes, 0); });
  void* small;
  for (int i = 0; i < 600; i++) cudaMalloc(&small, 256);
  count += wrong("cudaMalloc after 600 small buffers", [](float** p) { cudaMalloc(p, bytes); });
  return count != 0;
}
