// A correct SGEMM on a slice of A. Exits with 0 only if the result is right.
#include <cublas_v2.h>

#include <vector>

namespace {

float* Filled(size_t count, float value) {
  const std::vector<float> host(count, value);
  float* device = nullptr;
  cudaMalloc(&device, count * sizeof(float));
  cudaMemcpy(device, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  return device;
}

}  // namespace

int main() {
  constexpr int m = 64, n = 8, k = 16, kSkipped = 4;
  const float one = 1, zero = 0;
  float *a = Filled(m * (kSkipped + k), 1), *b = Filled(k * n, 2), *c = Filled(m * n, 0);
  const float* slice = a + kSkipped * m;
  cublasHandle_t blas;
  cublasCreate(&blas);
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, slice, m, b, k, &zero, c, m);  // CALL
  std::vector<float> result(m * n);
  cudaMemcpy(result.data(), c, result.size() * sizeof(float), cudaMemcpyDeviceToHost);
  for (float* buffer : {a, b, c}) cudaFree(buffer);
  return result == std::vector<float>(m * n, 2 * k) ? 0 : 1;
}
