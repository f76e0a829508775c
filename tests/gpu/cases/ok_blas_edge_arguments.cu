// kind: none
// cuBLAS gets a flush sub-matrix, negative incx, empty sizes, zero stride and a pinned operand.
#include <cublas_v2.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

float* upload(int n, float first, float step) {
  std::vector<float> host(n);
  for (int i = 0; i < n; i++) host[i] = first + step * i;
  float* device;
  CU(cudaMalloc(&device, n * sizeof(float)));
  CU(cudaMemcpy(device, host.data(), n * sizeof(float), cudaMemcpyHostToDevice));
  return device;
}

float at(const float* device) {
  float value;
  CU(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

int main() {
  const int ld = 32, m = 5, k = 4, top = ld - m;
  const float one = 1, zero = 0;
  const cublasOperation_t N = CUBLAS_OP_N;
  cublasHandle_t h;
  CU(cublasCreate(&h));
  float *a = upload(ld * k, 0, 1), *b = upload(3 * k, 1, 0), *c = upload(3 * m, -1, 0);
  float *x = upload(2 * m - 1, 0, 1), *y = upload(m, 0, 0), *scalars = upload(2, 2, 0), *pinned;
  auto rowSum = [&](int row) { return float(k * (top + row) + ld * k * (k - 1) / 2); };

  // The view is the bottom m rows: ld * k elements from a + top would pass the end of a.
  CU(cublasSgemm(h, N, N, m, 3, k, &one, a + top, ld, b, k, &zero, c, m));
  CU(cublasSgemm(h, N, N, 0, 1000, k, &one, a, ld, b, k, &zero, c, m));  // m = 0: nothing to do
  CU(cublasSgemm(h, N, N, m, 3, 0, &one, a + ld * k, ld, b + 3 * k, k, &one, c, m));  // k = 0
  for (int i = 0; i < 3 * m; i++) EXPECT(at(c + i) == rowSum(i % m));

  CU(cudaMemset(c, 0, 3 * m * sizeof(float)));
  CU(cublasSgemmStridedBatched(h, N, N, m, 1, k, &one, a + top, ld, 0, b, k, k, &zero, c, m, m, 3));
  for (int i = 0; i < 3 * m; i++) EXPECT(at(c + i) == rowSum(i % m));

  CU(cublasSaxpy(h, m, &one, x, -2, y, 1));  // starts from the far end of x
  for (int i = 0; i < m; i++) EXPECT(at(y + i) == 2 * (m - 1 - i));

  CU(cudaMallocHost(&pinned, m * sizeof(float)));
  for (int i = 0; i < m; i++) pinned[i] = i;
  CU(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE));
  CU(cublasSaxpy(h, m, scalars, pinned, 1, y, 1));  // every y becomes 2 * (m - 1)
  CU(cublasSasum(h, m, y, 1, scalars + 1));
  EXPECT(at(scalars + 1) == m * 2 * (m - 1));
  CU(cublasDestroy(h));
  CU(cudaFreeHost(pinned));
  for (float* buffer : {a, b, c, x, y, scalars}) CU(cudaFree(buffer));
}
