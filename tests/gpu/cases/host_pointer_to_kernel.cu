// kind: wild-pointer
// The kernel is handed the std::vector's storage instead of the device copy made from it.
#include <cstring>
#include <vector>

__global__ void square(const double* in, double* out) {
  double value = in[threadIdx.x];  // ACCESS
  out[threadIdx.x] = value * value;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 96;
  std::vector<double> weights(n, 1.5), got(n);
  double *deviceWeights, *out;
  cudaMalloc(&deviceWeights, n * sizeof(double));
  cudaMalloc(&out, n * sizeof(double));
  cudaMemcpy(deviceWeights, weights.data(), n * sizeof(double), cudaMemcpyHostToDevice);

  const double* in = fixed ? deviceWeights : weights.data();
  square<<<1, n>>>(in, out);  // BUG

  cudaMemcpy(got.data(), out, n * sizeof(double), cudaMemcpyDeviceToHost);
  cudaFree(deviceWeights);
  cudaFree(out);
  bool ok = cudaGetLastError() == cudaSuccess && got == std::vector<double>(n, 2.25);
  return fixed && !ok;
}
