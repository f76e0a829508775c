// scale_main COUNT [overrun-symbol]: launches scale.cu through the runtime, on COUNT of 100 floats.
#include <cstdio>
#include <cstdlib>

#include "scale.cu"

int main(int argc, char** argv) {
  float values[100], *data = nullptr;
  void* symbol = nullptr;
  for (int index = 0; index < 100; ++index) values[index] = index + 0.3f;
  cudaMalloc(&data, sizeof values);
  cudaMemcpy(data, values, sizeof values, cudaMemcpyHostToDevice);
  cudaGetSymbolAddress(&symbol, bias);
  cudaMemcpy(symbol, values, sizeof(float) * (argc > 2 ? 2 : 1), cudaMemcpyHostToDevice);  // SYMBOL
  Scale<<<1, 1024>>>(1, data, std::atoi(argv[1]));
  cudaMemcpy(values, data, sizeof values, cudaMemcpyDeviceToHost);
  for (const float value : values) std::printf("%a\n", value);
}

// Never launched. With it in the module, ptxas lays out shared memory differently under -G.
__global__ void Stage(float* data) {
  extern __shared__ float staging[];
  staging[threadIdx.x] = data[0];
}
