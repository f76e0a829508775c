// SGEMM so small that only the call counts, and so large that only the kernel does.
#include <cublas_v2.h>

#include "bench/host/measure.h"

void Sgemm(const char* name, cublasHandle_t blas, int n, int calls) {
  const size_t bytes = sizeof(float) * n * n;
  float *a, *b, *c, last;
  for (float** matrix : {&a, &b, &c}) {
    CHECK(cudaMalloc(matrix, bytes));
    CHECK(cudaMemset(*matrix, 0x3c, bytes));
  }
  const float one = 1, zero = 0;
  const double seconds = WarmSecondsEach(calls, [&] {
    CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n));
  });
  CHECK(cudaMemcpy(&last, c + n * n - 1, sizeof last, cudaMemcpyDeviceToHost));
  Print(name, seconds, "s", last);
  for (float* matrix : {a, b, c}) CHECK(cudaFree(matrix));
}

int main(int argc, char** argv) {
  const bool quick = HasFlag(argc, argv, "--quick");
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  Sgemm("SGEMM of 8", blas, 8, quick ? 10'000 : 100'000);
  Sgemm("SGEMM of 15000", blas, 15000, quick ? 1 : 5);
  CHECK(cublasDestroy(blas));
}
