// kind: none
// cp.async zero-fills past the input's end, wmma reads the tile, and blocks add into a neighbour.
#include <cooperative_groups.h>
#include <mma.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

using namespace nvcuda;

__global__ void __cluster_dims__(2) total(const half* in, int n, const half* ones, float* out) {
  __shared__ __align__(32) half tile[256];
  __shared__ __align__(32) float product[256];
  __shared__ int clusterSum;
  auto cluster = cooperative_groups::this_cluster();
  const int first = blockIdx.x * 256 + threadIdx.x * 8;
  const int validBytes = 2 * max(0, min(8, n - first));  // only these are read
  const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x * 8);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\n\tcp.async.wait_all;" ::"r"(to),
               "l"(__cvta_generic_to_global(in) + 2 * size_t(first)), "r"(validBytes)
               : "memory");
  if (threadIdx.x == 0) clusterSum = 0;
  cluster.sync();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 0.0f);
  wmma::load_matrix_sync(a, tile, 16);
  wmma::load_matrix_sync(b, ones, 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(product, c, 16, wmma::mem_row_major);
  __syncthreads();
  if (threadIdx.x < 16)  // each column of the product holds the tile's row sums
    atomicAdd(cluster.map_shared_rank(&clusterSum, cluster.block_rank() ^ 1),
              int(product[threadIdx.x * 17]));
  cluster.sync();
  if (threadIdx.x == 0) atomicAdd(out, float(clusterSum));
}

int main() {
  const int n = 1021;
  std::vector<half> host(n), hostOnes(256, __float2half(1));
  float want = 0, got, *out;
  for (int i = 0; i < n; i++) host[i] = __float2half(i % 5 + 1), want += i % 5 + 1;
  half *in, *ones;
  CU(cudaMalloc(&in, n * sizeof(half)));
  CU(cudaMalloc(&ones, 256 * sizeof(half)));
  CU(cudaMalloc(&out, sizeof got));
  CU(cudaMemcpy(in, host.data(), n * sizeof(half), cudaMemcpyHostToDevice));
  CU(cudaMemcpy(ones, hostOnes.data(), 256 * sizeof(half), cudaMemcpyHostToDevice));
  CU(cudaMemset(out, 0, sizeof got));
  total<<<6, 32>>>(in, n, ones, out);  // the last two blocks lie wholly past the end: source size 0
  CU(cudaGetLastError());
  CU(cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost));
  EXPECT(got == want);
  for (void* buffer : {(void*)in, (void*)ones, (void*)out}) CU(cudaFree(buffer));
}
