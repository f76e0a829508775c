// kind: shared-out-of-bounds
// The dynamic shared memory size is given as a count of floats instead of bytes.
#include <cstring>
#include <vector>

__global__ void reverse(float* data) {
  extern __shared__ float staging[];
  float value = data[threadIdx.x];
  staging[threadIdx.x] = value;  // ACCESS
  __syncthreads();
  data[threadIdx.x] = staging[blockDim.x - 1 - threadIdx.x];
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 256;
  std::vector<float> host(n);
  for (int i = 0; i < n; i++) host[i] = i;
  float* data;
  cudaMalloc(&data, n * sizeof(float));
  cudaMemcpy(data, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);

  const size_t sharedSize = fixed ? n * sizeof(float) : n;
  reverse<<<1, n, sharedSize>>>(data);  // BUG

  cudaMemcpy(host.data(), data, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(data);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= host[i] == n - 1 - i;
  return fixed && !ok;
}
