// kind: wild-pointer|invalid-argument
// The arrays of matrix pointers for a batched gemm are left in host memory.
#include <cublas_v2.h>

#include <cstring>
#include <vector>

#include "tests/gpu/cases/case.h"

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 16, size = n * n, batch = 4;
  const float one = 1, zero = 0;
  const cublasOperation_t N = CUBLAS_OP_N;
  float *as = filled(batch * size, 1), *bs = filled(batch * size, 2), *cs = filled(batch * size, 0);
  std::vector<float*> hostTable;
  for (float* base : {as, bs, cs})
    for (int i = 0; i < batch; i++) hostTable.push_back(base + i * size);
  float** deviceTable;
  cudaMalloc(&deviceTable, 3 * batch * sizeof(float*));
  cudaMemcpy(deviceTable, hostTable.data(), 3 * batch * sizeof(float*), cudaMemcpyHostToDevice);
  cublasHandle_t blas;
  cublasCreate(&blas);

  float **a = fixed ? deviceTable : hostTable.data(), **b = a + batch, **c = b + batch;
  cublasSgemmBatched(blas, N, N, n, n, n, &one, a, n, b, n, &zero, c, n, batch);  // BUG

  std::vector<float> got(batch * size);
  cudaMemcpy(got.data(), cs, got.size() * sizeof(float), cudaMemcpyDeviceToHost);
  cublasDestroy(blas);
  cudaFree(deviceTable);
  for (float* buffer : {as, bs, cs}) cudaFree(buffer);
  bool ok = got == std::vector<float>(batch * size, 2 * n);
  return fixed && !ok;
}
