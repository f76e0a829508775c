// Kernels that memory bandwidth limits, with regular addresses.
#include "benchmark.h"

namespace bench {
namespace {

constexpr int kSide = 4096;
constexpr int kCount = kSide * kSide;
constexpr int kTile = 32;

__global__ void Triad(const float* a, const float* b, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = a[i] + 1.5f * b[i];
}

__global__ void Stencil(const float* in, float* out, int side) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
  const int i = y * side + x;
  out[i] = 0.6f * in[i] + 0.1f * (in[i - 1] + in[i + 1] + in[i - side] + in[i + side]);
}

__global__ void Transpose(const float* in, float* out, int side) {
  __shared__ float tile[kTile][kTile + 1];
  const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;
  for (int row = 0; row < kTile; row += 8) {
    tile[threadIdx.y + row][threadIdx.x] =
        in[(top + threadIdx.y + row) * side + left + threadIdx.x];
  }
  __syncthreads();
  for (int row = 0; row < kTile; row += 8) {
    out[(left + threadIdx.y + row) * side + top + threadIdx.x] =
        tile[threadIdx.x][threadIdx.y + row];
  }
}

// A warp to a row.
__global__ void Gemv(const float* matrix, const float* x, float* y, int side) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int column = threadIdx.x; column < side; column += 32)
    sum += matrix[row * side + column] * x[column];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x == 0) y[row] = sum;
}

__global__ void BlockSums(const float* in, float* sums, int count) {
  extern __shared__ float partial[];
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    sum += in[i];
  partial[threadIdx.x] = sum;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

}  // namespace

void RunStreaming() {
  const DeviceArray<float> a(kCount, Fraction), b(kCount, [](size_t i) { return Fraction(~i); });
  const DeviceArray<float> out(kCount), y(kSide);
  const dim3 block(32, 8);
  Measure("streaming", out,
          [&] { Triad<<<kCount / 256, 256>>>(a.get(), b.get(), out.get(), kCount); });
  Measure("stencil", out,
          [&] { Stencil<<<dim3(kSide / 32, kSide / 8), block>>>(a.get(), out.get(), kSide); });
  Measure("transpose", out, [&] {
    Transpose<<<dim3(kSide / kTile, kSide / kTile), block>>>(a.get(), out.get(), kSide);
  });
  Measure("gemv", y, [&] { Gemv<<<kSide / 8, block>>>(a.get(), b.get(), y.get(), kSide); });
  Measure("reduction", y,
          [&] { BlockSums<<<kSide, 256, 256 * sizeof(float)>>>(a.get(), y.get(), kCount); });
}

}  // namespace bench
