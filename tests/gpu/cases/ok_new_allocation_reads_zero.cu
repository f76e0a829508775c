// kind: none
// may report: uninitialized-read
// Adds into a large new allocation without clearing it. CUDA does not promise zeros, but the driver
// gives them for memory that it has taken back, so the program passes on its own.
#include <cstdio>
#include <vector>

__global__ void addOne(int* counts) { counts[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
  const int n = 6 << 18, rounds = 400;
  std::vector<int> got(n);
  int wrongRounds = 0;
  for (int round = 0; round < rounds; round++) {
    int* counts;
    cudaMalloc(&counts, n * sizeof(int));
    addOne<<<n / 256, 256>>>(counts);
    cudaMemcpy(got.data(), counts, n * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(counts);
    int wrong = 0, example = 1;
    for (int value : got)
      if (value != 1) wrong++, example = value;
    if (wrong && !wrongRounds++)
      printf("round %d: %d of %d counts are not 1, such as 0x%x\n", round, wrong, n, example);
  }
  printf("%d of %d rounds wrong\n", wrongRounds, rounds);
  return cudaGetLastError() != cudaSuccess || wrongRounds;
}
