// kind: misaligned
// A second array is carved out of a scratch buffer at an offset that float4 stores cannot use.
#include <cstring>
#include <vector>

__global__ void fillQuads(float4* out, float4 value) {
  out[threadIdx.x] = value;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int header = 18, quads = 64, n = 4 * quads;
  const int offset = fixed ? (header + 3) / 4 * 4 : header;
  float* scratch;
  cudaMalloc(&scratch, (offset + n) * sizeof(float));
  float4* payload = reinterpret_cast<float4*>(scratch + offset);

  fillQuads<<<1, quads>>>(payload, make_float4(1, 2, 3, 4));  // BUG

  std::vector<float> got(n);
  cudaMemcpy(got.data(), payload, n * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(scratch);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == 1 + i % 4;
  return fixed && !ok;
}
