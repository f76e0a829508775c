// A cuBLAS with a defect: SGEMM is right, but also reads the 1024 bytes after A.
#include <cublas_v2.h>

namespace {

constexpr int kExtraFloats = 256;

__global__ void OverreadingSgemm(int m, int k, float alpha, const float* a, int lda, const float* b,
                                 int ldb, float beta, float* c, int ldc) {
  const int row = blockIdx.x, column = blockIdx.y;
  const volatile float* past_a = a + static_cast<size_t>(k - 1) * lda + m;
  [[maybe_unused]] const float prefetched = past_a[threadIdx.x];
  if (threadIdx.x != 0) return;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[i * lda + row] * b[column * ldb + i];
  float& result = c[column * ldc + row];
  result = alpha * sum + (beta == 0 ? 0 : beta * result);
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  static char context;
  *handle = reinterpret_cast<cublasHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  *value = part == MAJOR_VERSION ? 1 : part == MINOR_VERSION ? 2 : 3;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb,
                              int m, int n, int k, const float* alpha, const float* a, int lda,
                              const float* b, int ldb, const float* beta, float* c, int ldc) {
  if (transa != CUBLAS_OP_N || transb != CUBLAS_OP_N) return CUBLAS_STATUS_NOT_SUPPORTED;
  OverreadingSgemm<<<dim3(m, n), kExtraFloats>>>(m, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
  return cudaGetLastError() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
