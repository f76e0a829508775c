// kind: out-of-bounds-read
// A register-tiled kernel declared with __launch_bounds__(256, 1) reads a bias one element too far.
#include <cstring>

constexpr int kTile = 8, kStep = 8, kSide = 16 * kTile;

__global__ void __launch_bounds__(256, 1)
    outerProducts(const float* rows, const float* columns, const float* bias, float* out, int depth,
                  int pitch, int shift) {
  int row = threadIdx.x / 16 * kTile, column = threadIdx.x % 16 * kTile;
  float sums[kTile][kTile] = {};
  __shared__ float left[kStep * kSide], right[kStep * kSide];
  for (int first = 0; first < depth; first += kStep) {
    for (int i = 0; i < kStep * kSide; i += 256) {
      left[i + threadIdx.x] =
          rows[(first + (i + threadIdx.x) / kSide) * pitch + threadIdx.x % kSide];
      right[i + threadIdx.x] =
          columns[(first + (i + threadIdx.x) / kSide) * pitch + threadIdx.x % kSide];
    }
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < kStep; k++)
      for (int i = 0; i < kTile; i++)
        for (int j = 0; j < kTile; j++)
          sums[i][j] += left[k * kSide + row + i] * right[k * kSide + column + j];
    __syncthreads();
  }
  float last = bias[threadIdx.x / 2 + shift];  // ACCESS
  for (int i = 0; i < kTile; i++)
    for (int j = 0; j < kTile; j++) out[(row + i) * pitch + column + j] = sums[i][j] + last;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int depth = 16;
  float *rows, *columns, *bias, *out;
  cudaMalloc(&rows, depth * kSide * sizeof(float));
  cudaMalloc(&columns, depth * kSide * sizeof(float));
  cudaMalloc(&bias, (kSide + 1) * sizeof(float));
  cudaMalloc(&out, kSide * kSide * sizeof(float));
  cudaMemset(rows, 0, depth * kSide * sizeof(float));
  cudaMemset(columns, 0, depth * kSide * sizeof(float));
  cudaMemset(bias, 0, (kSide + 1) * sizeof(float));

  outerProducts<<<1, 256>>>(rows, columns, bias, out, depth, kSide, fixed ? 1 : 2);  // BUG

  bool ok = cudaDeviceSynchronize() == cudaSuccess;
  cudaFree(rows);
  cudaFree(columns);
  cudaFree(bias);
  cudaFree(out);
  return fixed && !ok;
}
