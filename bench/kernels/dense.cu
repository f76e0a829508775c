// Matrix products, which instruction throughput limits.
#include <mma.h>

#include "benchmark.h"

namespace bench {
namespace {

constexpr int kSide = 1024;
constexpr int kTile = 16;

__global__ void NaiveGemm(const float* a, const float* b, float* c, int side) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x,
            row = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < side; ++k) sum += a[row * side + k] * b[k * side + column];
  c[row * side + column] = sum;
}

__global__ void TiledGemm(const float* a, const float* b, float* c, int side) {
  __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * kTile + x, row = blockIdx.y * kTile + y;
  float sum = 0;
  for (int first = 0; first < side; first += kTile) {
    a_tile[y][x] = a[row * side + first + x];
    b_tile[y][x] = b[(first + y) * side + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * side + column] = sum;
}

// A block of 256 threads makes 64 x 64 results, and each thread keeps 4 x 4 in registers.
__global__ void RegisterGemm(const float* a, const float* b, float* c, int side) {
  __shared__ float a_tile[kTile][64 + 4], b_tile[kTile][64];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  const int left = blockIdx.x * 64, top = blockIdx.y * 64;
  float sums[4][4] = {};
  for (int first = 0; first < side; first += kTile) {
    for (int i = 0; i < 4; ++i) {
      a_tile[x][y + 16 * i] = a[(top + y + 16 * i) * side + first + x];
      b_tile[y][x + 16 * i] = b[(first + y) * side + left + x + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kTile; ++k) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) sums[i][j] += a_tile[k][4 * y + i] * b_tile[k][4 * x + j];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) c[(top + 4 * y + i) * side + left + 4 * x + j] = sums[i][j];
  }
}

// A warp to a tile of the result.
__global__ void TensorGemm(const half* a, const half* b, float* c, int side) {
  namespace wmma = nvcuda::wmma;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * kTile, column = blockIdx.x * kTile;
  wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, half, wmma::row_major> a_tile;
  wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::col_major> b_tile;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums;
  wmma::fill_fragment(sums, 0.0f);
  for (int k = 0; k < side; k += kTile) {
    wmma::load_matrix_sync(a_tile, a + row * side + k, side);
    wmma::load_matrix_sync(b_tile, b + column * side + k, side);
    wmma::mma_sync(sums, a_tile, b_tile, sums);
  }
  wmma::store_matrix_sync(c + row * side + column, sums, side, wmma::mem_row_major);
}

}  // namespace

void RunDense() {
  constexpr int kCount = kSide * kSide, kTiles = kSide / kTile;
  const DeviceArray<float> a(kCount, Fraction), b(kCount, [](size_t i) { return Fraction(~i); }),
      c(kCount);
  const DeviceArray<half> halves(2 * kCount, [](size_t i) { return __float2half(Fraction(i)); });
  const dim3 grid(kTiles, kTiles), block(kTile, kTile);
  Measure("naive_gemm", c, [&] { NaiveGemm<<<grid, block>>>(a.get(), b.get(), c.get(), kSide); });
  Measure("tiled_gemm", c, [&] { TiledGemm<<<grid, block>>>(a.get(), b.get(), c.get(), kSide); });
  Measure("register_gemm", c, [&] {
    RegisterGemm<<<dim3(kSide / 64, kSide / 64), 256>>>(a.get(), b.get(), c.get(), kSide);
  });
  Measure("tensor_core_gemm", c, [&] {
    TensorGemm<<<dim3(kTiles, kTiles / 4), dim3(32, 4)>>>(halves.get(), halves.get() + kCount,
                                                          c.get(), kSide);
  });
}

}  // namespace bench
