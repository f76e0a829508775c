// Usage: bulk fitting | empty | short_global | short_tile | early | freed
// Makes a bulk copy of each kind that ends with its allocation and with the block's shared memory.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdlib>
#include <cuda/ptx>
#include <string>
#include <vector>

namespace ptx = cuda::ptx;

enum Kind { kLoad, kLoadThroughTable, kMulticast, kStore, kReduce, kToOtherBlock };
constexpr int kWords = 64, kBytes = kWords * sizeof(int), kBlocks = 2;
constexpr int kSourceAt = 128, kTileAt = kSourceAt + kBytes;

// In a kernel's name, these have the patcher borrow what its tests need.
struct Plain;
struct Patched_without_predicates;
struct Patched_without_registers;
struct Patched_without_registers_without_predicates;

// The first block copies. `seen` gets the first word of each block's tile.
template <Kind kKind, typename Name>
__global__ void __cluster_dims__(kBlocks)
    Copy(int* data, int* const* table, int first, int bytes, int* seen) {
  extern __shared__ __align__(128) uint64_t barrier[];
  const auto cluster = cooperative_groups::this_cluster();
  int* source = reinterpret_cast<int*>(barrier) + kSourceAt / sizeof(int);
  int* tile = reinterpret_cast<int*>(barrier) + kTileAt / sizeof(int);
  int* global = (kKind == kLoadThroughTable ? *table : data) + first;
  const bool receives = kKind == kMulticast || (kKind < kMulticast && blockIdx.x == 0) ||
                        (kKind == kToOtherBlock && blockIdx.x == 1);
  *source = 5;
  *tile = 7;
  ptx::mbarrier_init(barrier, 1);
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                 receives ? bytes : 0);
  ptx::fence_proxy_async();
  cluster.sync();
  if (blockIdx.x == 0) {
    if constexpr (kKind < kMulticast) {
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, global, bytes, barrier);
    } else if constexpr (kKind == kMulticast) {
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, global, bytes, barrier,
                         uint16_t{0b11});
    } else if constexpr (kKind == kStore) {
      ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, global, tile, bytes);
    } else if constexpr (kKind == kReduce) {
      ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add, global, tile,
                                bytes);
    } else {
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, cluster.map_shared_rank(tile, 1),
                         source, bytes, cluster.map_shared_rank(barrier, 1));
    }
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  }
#pragma unroll 1
  for (int tries = 0; tries < 1000 && !ptx::mbarrier_try_wait_parity(barrier, 0); ++tries) continue;
  seen[blockIdx.x] = *tile;
  cluster.sync();
}

// `expected` is the first word of each tile, and then of the data.
template <Kind kKind, typename Name>
void Try(const std::string& how, std::vector<int> expected) {
  int *data = nullptr, *seen = nullptr, **table = nullptr;
  const int start = 3;
  cudaMalloc(&data, kBytes - (how == "short_global"));
  cudaMemset(data, 0, kBytes - (how == "short_global"));
  cudaMemcpy(data, &start, sizeof start, cudaMemcpyHostToDevice);
  cudaMallocHost(&table, sizeof data);
  cudaMallocHost(&seen, (kBlocks + 1) * sizeof(int));
  *table = data;
  if (how == "freed") cudaFree(data);
  if (how == "empty") expected = {7, 7, start};
  const int first = how == "early" ? -4 : how == "empty" && kKind % 2 == 0 ? kWords : 0;
  Copy<kKind, Name><<<kBlocks, 1, kTileAt + kBytes - (how == "short_tile")>>>(
      data, table, first, how == "empty" ? 0 : kBytes, seen);
  if (cudaMemcpy(seen + kBlocks, data, sizeof(int), cudaMemcpyDeviceToHost) != cudaSuccess ||
      !std::equal(expected.begin(), expected.end(), seen))
    exit(1);
}

template <typename... Name>
void TryAll(const std::string& how) {
  (Try<kLoad, Name>(how, {3, 7, 3}), ...);
  (Try<kLoadThroughTable, Name>(how, {3, 7, 3}), ...);
  (Try<kMulticast, Name>(how, {3, 3, 3}), ...);
  (Try<kStore, Name>(how, {7, 7, 7}), ...);
  (Try<kReduce, Name>(how, {7, 7, 10}), ...);
  (Try<kToOtherBlock, Name>(how, {7, 5, 3}), ...);
}

int main(int /*argc*/, char** argv) {
  TryAll<Plain, Patched_without_predicates, Patched_without_registers,
         Patched_without_registers_without_predicates>(argv[1]);
}
