// kind: use-after-free
// A stale pointer to a 320 MB buffer that was just allocated again, after 2000 correct rounds.
#include <cstdio>
#include <cstring>

__global__ void put(int* data, int value) {
  data[threadIdx.x] = value;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const size_t bytes = 320 << 20;
  int *data, *view = nullptr, got;
  cudaMalloc(&data, bytes);
  for (int round = 0; round < 2000; round++) {
    view = data;
    put<<<1, 32>>>(view, 1);
    cudaFree(data);
    cudaMalloc(&data, bytes);
  }
  put<<<1, 32>>>(fixed ? data : view, 2);  // BUG
  cudaMemcpy(&got, data, sizeof got, cudaMemcpyDeviceToHost);
  printf("same address: %d\n", view == data);
  return fixed && got != 2;
}
