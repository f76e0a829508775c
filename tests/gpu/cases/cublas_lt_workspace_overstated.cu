// kind: invalid-argument|out-of-bounds-write
// cublasLtMatmul is told the workspace holds 32 MiB when only 32 KiB were allocated.
#include <cublasLt.h>

#include <cstring>
#include <vector>

#include "tests/gpu/cases/case.h"

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 64, k = 16384;  // a long inner dimension invites split-K, which uses the workspace
  const float one = 1, zero = 0;
  float *a = filled(n * k, 1), *b = filled(k * n, 2), *c = filled(n * n, 0);
  const size_t claimed = 32 << 20;
  void* ws;
  cudaMalloc(&ws, fixed ? claimed : 32 << 10);
  cublasLtHandle_t lt;
  cublasLtMatmulDesc_t op;
  cublasLtMatrixLayout_t la, lb, lc;
  cublasLtCreate(&lt);
  cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&la, CUDA_R_32F, n, k, n);
  cublasLtMatrixLayoutCreate(&lb, CUDA_R_32F, k, n, k);
  cublasLtMatrixLayoutCreate(&lc, CUDA_R_32F, n, n, n);

  cublasLtMatmul(lt, op, &one, a, la, b, lb, &zero, c, lc, c, lc, nullptr, ws, claimed, 0);  // BUG

  std::vector<float> got(n * n);
  cudaMemcpy(got.data(), c, n * n * sizeof(float), cudaMemcpyDeviceToHost);
  for (cublasLtMatrixLayout_t layout : {la, lb, lc}) cublasLtMatrixLayoutDestroy(layout);
  cublasLtMatmulDescDestroy(op);
  cublasLtDestroy(lt);
  for (float* buffer : {a, b, c}) cudaFree(buffer);
  cudaFree(ws);
  bool ok = got == std::vector<float>(n * n, 2 * k);
  return fixed && !ok;
}
