// Loads and stores a box of each rank through a map that overstates its tensor. Each box ends with
// its allocation, or past it by as many bytes as the argument says.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cuda/barrier>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

constexpr int kBoxWidth = 8, kBoxRows = 2, kWidth = 40, kRows = 5;

template <int kRank, bool kStores>
__global__ void Copy(const __grid_constant__ CUtensorMap map, int x, int y) {
  __shared__ alignas(128) int tile[kBoxWidth << (kRank - 1)];
  __shared__ uint64_t barrier;
  int32_t corner[kRank] = {x};
  for (int i = 1; i < kRank; ++i) corner[i] = y;
  if constexpr (kStores) {
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, corner, tile);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  } else {
    ptx::mbarrier_init(&barrier, 1);
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier,
                                   sizeof(tile));
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, corner, &barrier);
    for (int tries = 0; tries < 1000 && !ptx::mbarrier_try_wait_parity(&barrier, 0);) ++tries;
  }
}

template <int kRank, bool kStores>
bool Try(int excess) {
  constexpr int kX = 12, kY = 1;
  cuuint64_t sizes[5] = {kWidth}, strides[5] = {kWidth * sizeof(int)};
  cuuint32_t box[5] = {kBoxWidth};
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  size_t reach = (kX + kBoxWidth) * sizeof(int);
  for (int i = 1; i < kRank; ++i) {
    sizes[i] = kRows;
    box[i] = kBoxRows;
    strides[i] = strides[i - 1] * kRows;
    reach += (kY + kBoxRows - 1) * strides[i - 1];
  }
  void* tensor = nullptr;
  CUtensorMap map;
  if (cudaMalloc(&tensor, reach - excess) != cudaSuccess ||
      cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, kRank, tensor, sizes, strides,
                             box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                             CU_TENSOR_MAP_L2_PROMOTION_NONE,
                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
    return false;
  // Wholly after the tensor, which touches nothing; then the box.
  Copy<kRank, kStores><<<1, 1>>>(map, kWidth, kRows - 1);
  Copy<kRank, kStores><<<1, 1>>>(map, kX, kY);
  return cudaDeviceSynchronize() == cudaSuccess;
}

template <int... kRanks>
bool TryAll(int excess) {
  return (... && (Try<kRanks, false>(excess) && Try<kRanks, true>(excess)));
}

int main(int argc, char** argv) {
  return TryAll<1, 2, 3, 4, 5>(argc > 1 ? atoi(argv[1]) : 0) ? 0 : 1;
}
