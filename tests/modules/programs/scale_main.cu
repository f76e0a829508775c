// scale_main COUNT [overrun-symbol]: launches scale.cu through the runtime, on COUNT of 100 floats.
#include <cstdio>
#include <cstdlib>

#include "scale.cu"

int main(int, char** argv) {
  float values[100], *data = nullptr;
  for (int index = 0; index < 100; ++index) values[index] = index + 0.3f;
  cudaMalloc(&data, sizeof values);
  cudaMemcpy(data, values, sizeof values, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(bias, values, argv[2] != nullptr ? 8 : sizeof(float));  // SYMBOL
  Scale<<<1, 1024>>>(1, data, std::atoi(argv[1]));                           // LAUNCH
  cudaMemcpy(values, data, sizeof values, cudaMemcpyDeviceToHost);
  for (const float value : values) std::printf("%a\n", value);
  return argv[2] == nullptr && cudaGetLastError() != cudaSuccess;
}
