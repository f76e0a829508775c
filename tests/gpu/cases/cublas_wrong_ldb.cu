// kind: out-of-bounds-read
// B's leading dimension is given as m instead of k, which only works for square matrices.
#include <cublas_v2.h>

#include <cstring>
#include <vector>

#include "tests/gpu/cases/case.h"

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int m = 96, n = 48, k = 32;
  const float one = 1, zero = 0;
  float *a = filled(m * k, 1), *b = filled(k * n, 2), *c = filled(m * n, 0);
  cublasHandle_t blas;
  cublasCreate(&blas);

  const int ldb = fixed ? k : m;
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, m, b, ldb, &zero, c, m);  // BUG

  std::vector<float> got(m * n);
  cudaMemcpy(got.data(), c, m * n * sizeof(float), cudaMemcpyDeviceToHost);
  cublasDestroy(blas);
  for (float* buffer : {a, b, c}) cudaFree(buffer);
  bool ok = got == std::vector<float>(m * n, 2 * k);
  return fixed && !ok;
}
