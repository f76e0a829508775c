// Usage: shared_side fitting | short_tile | short_tensor | freed | short_barrier
// Copies a box of each kind to the end of the block's shared memory, or from it.
#include <cuda.h>

#include <cstdlib>
#include <cuda/ptx>
#include <string>

namespace ptx = cuda::ptx;

enum Kind { kTiled, kStore, kIm2col, kStoreToCluster };
constexpr int kChannels = 4, kSide = 8, kImages = 2, kTileAt = 128;
constexpr size_t kTensorBytes = sizeof(int) * kChannels * kSide * kSide * kImages;

// A load is complete only if `bytes` is what the hardware has copied.
template <Kind kKind>
__global__ void __cluster_dims__(1)
    Copy(const __grid_constant__ CUtensorMap map, int bytes, int* is_complete) {
  extern __shared__ __align__(128) uint64_t barrier[];
  char* tile = reinterpret_cast<char*>(barrier) + kTileAt;
  const int32_t corner[4] = {0, 0, 1, 1};
  if constexpr (kKind == kStore) {
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, corner, tile);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    *is_complete = 1;
    return;
  }
  ptx::mbarrier_init(barrier, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                 kKind == kStoreToCluster ? sizeof(int) : bytes);
  if constexpr (kKind == kTiled) {
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, corner, barrier);
  } else if constexpr (kKind == kStoreToCluster) {
    ptx::st_async(reinterpret_cast<int*>(tile + bytes) - 1, 1, barrier);
  } else {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {0, 0, 1, 1}], [%2], {%3, %4};" ::"r"(
            static_cast<uint32_t>(__cvta_generic_to_shared(tile))),
        "l"(&map), "r"(static_cast<uint32_t>(__cvta_generic_to_shared(barrier))),
        "h"(static_cast<uint16_t>(1)), "h"(static_cast<uint16_t>(2))
        : "memory");
  }
#pragma unroll 1
  for (int tries = 0; tries < 100 && *is_complete == 0; ++tries)
    *is_complete = ptx::mbarrier_try_wait_parity(barrier, 0);
}

__global__ void Arrive(uint32_t expected) {
  extern __shared__ __align__(128) uint64_t barrier[];
  ptx::mbarrier_init(barrier, expected);
  ptx::mbarrier_arrive(barrier);
}

CUtensorMap MapOf(void* tensor, bool is_im2col, cuuint32_t step) {
  const cuuint64_t sizes[] = {kChannels, kSide, kSide, kImages};
  const cuuint64_t strides[] = {16, 16 * kSide, 16 * kSide * kSide};
  const cuuint32_t box[] = {kChannels, 5, 3, 1}, steps[] = {1, step, step, 1};
  const int lower[] = {0, 0}, upper[] = {-2, -2};
  CUtensorMap map;
  const CUresult result =
      is_im2col
          ? cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 4, tensor, sizes, strides,
                                    lower, upper, kChannels, 7, steps, {}, {}, {}, {})
          : cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 4, tensor, sizes, strides,
                                   box, steps, {}, {}, {}, {});
  if (result != CUDA_SUCCESS) exit(2);
  return map;
}

template <Kind kKind>
void Try(const std::string& how, cuuint32_t step, int rows) {
  // Up to the first pixel of the im2col box.
  constexpr size_t kShortBytes = 16 * (kSide * kSide + 3 * kSide + 1);
  void* tensor = nullptr;
  int* is_complete = nullptr;
  cudaMalloc(&tensor, how == "short_tensor" && kKind == kIm2col ? kShortBytes : kTensorBytes);
  cudaMallocHost(&is_complete, sizeof(int));
  *is_complete = 0;
  const CUtensorMap map = MapOf(tensor, kKind == kIm2col, step);
  if (how == "freed" && kKind == kIm2col) cudaFree(tensor);
  Copy<kKind><<<1, 1, kTileAt + 16 * rows - (how == "short_tile")>>>(map, 16 * rows, is_complete);
  if (cudaDeviceSynchronize() != cudaSuccess || *is_complete == 0) exit(1);
}

int main(int /*argc*/, char** argv) {
  Arrive<<<1, 1, sizeof(uint64_t) - (std::string(argv[1]) == "short_barrier")>>>(1);
  Try<kTiled>(argv[1], 1, 5 * 3);
  Try<kTiled>(argv[1], 2, 3 * 2);
  Try<kStore>(argv[1], 1, 5 * 3);
  Try<kStoreToCluster>(argv[1], 1, 1);
  Try<kIm2col>(argv[1], 1, 7);
  Try<kIm2col>(argv[1], 2, 7);
}
