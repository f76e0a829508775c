// A stand-in for a few cuBLAS routines. It computes on the CPU, which can reach the stand-in
// driver's device memory.
#define CUBLASAPI  // cublas_v2.h would rename the legacy functions.
#include <cublas_api.h>

#include <cstddef>

struct cublasContext {
  int major = STAND_IN_MAJOR;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cudaStream_t stream = nullptr;
};

namespace {

// A handle of another version must never arrive here.
template <typename Body>
cublasStatus_t With(cublasHandle_t handle, Body body) {
  if (handle == nullptr || handle->major != STAND_IN_MAJOR) return CUBLAS_STATUS_NOT_INITIALIZED;
  body();
  return CUBLAS_STATUS_SUCCESS;
}

void Gemm(bool transa, bool transb, int m, int n, int k, float alpha, const float* a, size_t lda,
          const float* b, size_t ldb, float beta, float* c, size_t ldc) {
  for (int column = 0; column < n; ++column) {
    float* out = c + column * ldc;
    for (int row = 0; row < m; ++row) out[row] = beta == 0 ? 0 : beta * out[row];
    for (int i = 0; alpha != 0 && i < k; ++i) {
      const float factor = alpha * b[transb ? i * ldb + column : column * ldb + i];
      for (int row = 0; row < m; ++row)
        out[row] += factor * a[transa ? row * lda + i : i * lda + row];
    }
  }
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return With(handle, [&] { delete handle; });
}

cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  *value = part == MAJOR_VERSION ? STAND_IN_MAJOR : 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  return With(handle, [&] { handle->pointer_mode = mode; });
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return With(handle, [&] { *mode = handle->pointer_mode; });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return With(handle, [&] { handle->stream = stream; });
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream) {
  return With(handle, [&] { *stream = handle->stream; });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void*, size_t) {
  return With(handle, [] {});
}

cublasStatus_t cublasSaxpy_v2(cublasHandle_t handle, int n, const float* alpha, const float* x,
                              int incx, float* y, int incy) {
  return With(handle, [&] {
    for (int i = 0; *alpha != 0 && i < n; ++i, x += incx, y += incy) *y += *alpha * *x;
  });
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int m, int n, int k, const float* alpha,
                              const float* a, int lda, const float* b, int ldb, const float* beta,
                              float* c, int ldc) {
  const bool ta = transa != CUBLAS_OP_N, tb = transb != CUBLAS_OP_N;
  if (m < 0 || n < 0 || k < 0 || lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return With(handle, [&] { Gemm(ta, tb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc); });
}

cublasStatus_t cublasSgemmBatched(cublasHandle_t handle, cublasOperation_t transa,
                                  cublasOperation_t transb, int m, int n, int k, const float* alpha,
                                  const float* const a[], int lda, const float* const b[], int ldb,
                                  const float* beta, float* const c[], int ldc, int count) {
  return With(handle, [&] {
    for (int i = 0; i < count; ++i) {
      Gemm(transa, transb, m, n, k, *alpha, a[i], lda, b[i], ldb, *beta, c[i], ldc);
    }
  });
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long stride_a, const float* b, int ldb,
                                         long long stride_b, const float* beta, float* c, int ldc,
                                         long long stride_c, int count) {
  return With(handle, [&] {
    for (int i = 0; i < count; ++i, a += stride_a, b += stride_b, c += stride_c) {
      Gemm(transa, transb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
    }
  });
}

// The legacy forms, which pass and return numbers in other registers.

cublasStatus_t cublasGetError() { return CUBLAS_STATUS_SUCCESS; }

void cublasSgemm(char transa, char transb, int m, int n, int k, float alpha, const float* a,
                 int lda, const float* b, int ldb, float beta, float* c, int ldc) {
  const auto transposed = [](char flag) { return flag != 'N' && flag != 'n'; };
  Gemm(transposed(transa), transposed(transb), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

cuDoubleComplex cublasZdotu(int n, const cuDoubleComplex* x, int incx, const cuDoubleComplex* y,
                            int incy) {
  cuDoubleComplex sum{};
  for (int i = 0; i < n; ++i, x += incx, y += incy) sum = cuCfma(*x, *y, sum);
  return sum;
}

}  // extern "C"
