// kind: out-of-bounds-write
// The output slice should end at the matrix's last column but starts there instead.
#include <cublas_v2.h>

#include <cstring>
#include <vector>

#include "tests/gpu/cases/case.h"

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int m = 64, columns = 40, n = 8, k = 16;
  const float one = 1, zero = 0;
  float *a = filled(m * k, 1), *b = filled(k * n, 2), *whole = filled(m * columns, 0);
  cublasHandle_t blas;
  cublasCreate(&blas);

  float* slice = whole + m * (fixed ? columns - n : columns - 1);
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, m, b, k, &zero, slice, m);  // BUG

  std::vector<float> got(m * columns);
  cudaMemcpy(got.data(), whole, got.size() * sizeof(float), cudaMemcpyDeviceToHost);
  cublasDestroy(blas);
  for (float* buffer : {a, b, whole}) cudaFree(buffer);
  bool ok = true;
  for (int i = 0; i < m * columns; i++) ok &= got[i] == (i / m < columns - n ? 0 : 2 * k);
  return fixed && !ok;
}
