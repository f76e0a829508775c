// kind: out-of-bounds-write
// `<=` in a chunk loop. The last chunk's pointer is the buffer's end, and the pool's next block.
#include <cstdio>
#include <cstring>

__global__ void fill(float* chunk) {
  chunk[blockIdx.x * blockDim.x + threadIdx.x] = 7;  // ACCESS
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int chunks = 4, chunk = 4096, bytes = chunks * chunk * sizeof(float);
  float *out, *weights, first;
  cudaMallocAsync(&out, bytes, 0);
  cudaMallocAsync(&weights, bytes, 0);
  cudaMemsetAsync(weights, 0, bytes);
  for (int k = 0; k <= chunks - fixed; k++) fill<<<chunk / 256, 256>>>(out + k * chunk);  // BUG
  cudaMemcpy(&first, weights, sizeof first, cudaMemcpyDeviceToHost);
  printf("weights[0] = %g\n", first);
  return fixed && first != 0;
}
