// kind: out-of-bounds-read
// axpy steps through x with incx = 2 but n is still the full length of x.
#include <cublas_v2.h>

#include <cstring>
#include <vector>

#include "tests/gpu/cases/case.h"

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int length = 1000, incx = 2;
  const float alpha = 4;
  float *x = filled(length, 2), *y = filled(length, 1);
  cublasHandle_t blas;
  cublasCreate(&blas);

  const int n = fixed ? length / incx : length;
  cublasSaxpy(blas, n, &alpha, x, incx, y, 1);  // BUG

  std::vector<float> got(length);
  cudaMemcpy(got.data(), y, length * sizeof(float), cudaMemcpyDeviceToHost);
  cublasDestroy(blas);
  cudaFree(x);
  cudaFree(y);
  bool ok = true;
  for (int i = 0; i < length; i++) ok &= got[i] == (i < length / incx ? 9 : 1);
  return fixed && !ok;
}
