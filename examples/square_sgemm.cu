// Square SGEMM through cublasSetMatrix, at sizes where another checker accused this correct code.
// With --bug, C is given a padded leading dimension that its allocation does not have.
#include <cublas_v2.h>

#include <vector>

#include "examples/example.h"

float* Upload(int n, const std::vector<float>& host) {
  float* device;
  CHECK(cudaMalloc(&device, host.size() * sizeof(float)));
  CHECK(cublasSetMatrix(n, n, sizeof(float), host.data(), n, device, n));
  return device;
}

bool Square(cublasHandle_t blas, int n, int ldc) {
  std::vector<float> host(static_cast<size_t>(n) * n, 2);
  float *a = Upload(n, host), *b = Upload(n, host), *c = Upload(n, host);
  const float one = 1, zero = 0;
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, ldc);  // BUG
  CHECK(cublasGetMatrix(n, n, sizeof(float), c, n, host.data(), n));
  for (float* matrix : {a, b, c}) CHECK(cudaFree(matrix));
  return std::all_of(host.begin(), host.end(), [n](float value) { return value == 4 * n; });
}

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  bool right = true;
  for (int n : {269, 270, 500, 15000}) {
    right &= Square(blas, n, bug ? (n + 31) / 32 * 32 : n);
    if (!right) break;
  }
  CHECK(cublasDestroy(blas));
  return Verdict(right, bug);
}
