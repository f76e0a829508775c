// kind: out-of-bounds-read
// An untyped buffer of floats is passed to Dgemm, which reads twice as many bytes as it holds.
#include <cublas_v2.h>

#include <cstring>
#include <vector>

template <typename T>
void* filled(size_t count, T value) {
  std::vector<T> host(count, value);
  void* device = nullptr;
  cudaMalloc(&device, count * sizeof(T));
  cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return device;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 24;
  const double one = 1, zero = 0;
  auto* a = static_cast<double*>(filled<double>(n * n, 1));
  auto* b = static_cast<double*>(fixed ? filled<double>(n * n, 2) : filled<float>(n * n, 2));
  auto* c = static_cast<double*>(filled<double>(n * n, 0));
  cublasHandle_t blas;
  cublasCreate(&blas);

  cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n);  // BUG

  std::vector<double> got(n * n);
  cudaMemcpy(got.data(), c, n * n * sizeof(double), cudaMemcpyDeviceToHost);
  cublasDestroy(blas);
  for (double* buffer : {a, b, c}) cudaFree(buffer);
  bool ok = got == std::vector<double>(n * n, 2 * n);
  return fixed && !ok;
}
