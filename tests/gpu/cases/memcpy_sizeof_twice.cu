// kind: out-of-bounds-read|invalid-argument
// A download helper that takes an element count is given bytes, so it copies four times too much.
#include <cstring>
#include <vector>

void download(float* host, const float* device, size_t count) {
  cudaMemcpy(host, device, count * sizeof(float), cudaMemcpyDeviceToHost);  // BUG
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const size_t n = 750;
  std::vector<float> values(n, 2.5f);
  std::vector<float> staging(1 << 16);  // roomy, so only the device side is overrun
  float* device;
  cudaMalloc(&device, n * sizeof(float));
  cudaMemcpy(device, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);

  download(staging.data(), device, fixed ? n : n * sizeof(float));

  cudaFree(device);
  staging.resize(n);
  bool ok = cudaGetLastError() == cudaSuccess && staging == values;
  return fixed && !ok;
}
