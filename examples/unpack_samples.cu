// Unpacks char4 samples into two polarisations of float2. On a broken card this correct kernel
// failed at random threads. With --bug, the grid has one block too many.
#include <vector>

#include "examples/example.h"

constexpr int kSamples = 32768, kBlock = 1024;

__global__ void Unpack(const char4* samples, float2* x, float2* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const char4 sample = samples[i];  // ACCESS
  x[i] = make_float2(sample.x, sample.y);
  y[i] = make_float2(sample.z, sample.w);
}

bool AllEqual(const float2* device, float2 want) {
  std::vector<float2> got(kSamples);
  cudaMemcpy(got.data(), device, kSamples * sizeof(float2), cudaMemcpyDeviceToHost);
  return std::all_of(got.begin(), got.end(),
                     [want](float2 value) { return value.x == want.x && value.y == want.y; });
}

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  const std::vector<char4> host(kSamples, make_char4(1, -2, 3, -4));
  char4* samples;
  float2 *x, *y;
  CHECK(cudaMalloc(&samples, kSamples * sizeof(char4)));
  CHECK(cudaMalloc(&x, kSamples * sizeof(float2)));
  CHECK(cudaMalloc(&y, kSamples * sizeof(float2)));
  CHECK(cudaMemcpy(samples, host.data(), kSamples * sizeof(char4), cudaMemcpyHostToDevice));

  const int blocks = bug ? kSamples / kBlock + 1 : (kSamples + kBlock - 1) / kBlock;
  Unpack<<<blocks, kBlock>>>(samples, x, y);  // BUG

  const bool right = AllEqual(x, make_float2(1, -2)) && AllEqual(y, make_float2(3, -4));
  cudaFree(samples);
  cudaFree(x);
  cudaFree(y);
  return Verdict(right, bug);
}
