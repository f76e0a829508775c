// kind: none
// In a driver-made context, SGEMM reads a slice ending exactly at A's end; most buffers are leaked.
#include <cublas_v2.h>
#include <cuda.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

int main() {
  const int m = 2483, k = 3, skip = 128;
  const float one = 1, zero = 0;
  CUdevice device;
  CUcontext context;
  cublasHandle_t blas;
  CU(cuInit(0));
  CU(cuDeviceGet(&device, 0));
  CU(cuCtxCreate(&context, nullptr, 0, device));
  CU(cublasCreate(&blas));
  std::vector<float> a((skip + k) * m), b(m * k), c(m * m);
  for (size_t i = 0; i < a.size(); i++) a[i] = i % 13;
  float *A[5], *B[5], *C[5];
  for (int round = 0; round < 5; round++) {
    for (size_t i = 0; i < b.size(); i++) b[i] = i % 7 + round;
    CU(cudaMalloc(&B[round], b.size() * sizeof(float)));
    CU(cudaMalloc(&C[round], c.size() * sizeof(float)));
    CU(cudaMalloc(&A[round], a.size() * sizeof(float)));
    if (round == 1)
      for (float* old : {B[0], C[0], A[0]}) CU(cudaFree(old));
    CU(cudaMemcpy(A[round], a.data(), a.size() * sizeof(float), cudaMemcpyHostToDevice));
    CU(cudaMemcpy(B[round], b.data(), b.size() * sizeof(float), cudaMemcpyHostToDevice));
    CU(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, m, k, &one, A[round] + skip * m, m, B[round],
                   k, &zero, C[round], m));
    CU(cudaMemcpy(c.data(), C[round], c.size() * sizeof(float), cudaMemcpyDeviceToHost));
    const float *x = &a[skip * m], *got = c.data();
    for (int col = 0; col < m; col++) {
      const float* y = &b[col * k];
      for (int row = 0; row < m; row++)
        EXPECT(got[col * m + row] == x[row] * y[0] + x[m + row] * y[1] + x[2 * m + row] * y[2]);
    }
  }
  CU(cublasDestroy(blas));
  CU(cuCtxDestroy(context));
}
