// Each kernel has one tensor copy, and is named for its kind and rank.
#include <cuda.h>

#define TENSOR_KERNEL(name, instruction)                                                        \
  extern "C" __global__ void name(const __grid_constant__ CUtensorMap map, int x, int y, int z, \
                                  unsigned tile, unsigned barrier, short mask) {                \
    if (threadIdx.x != 0) return;                                                               \
    asm volatile(instruction ::"r"(tile), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier),      \
                 "h"(mask)                                                                      \
                 : "memory");                                                                   \
  }
#define LOAD ".shared::cluster.global.mbarrier::complete_tx::bytes"

TENSOR_KERNEL(load1, "cp.async.bulk.tensor.1d" LOAD " [%0], [%1, {%2}], [%5];")
TENSOR_KERNEL(load5, "cp.async.bulk.tensor.5d" LOAD " [%0], [%1, {%2, %3, %4, %2, %3}], [%5];")
TENSOR_KERNEL(load3, "cp.async.bulk.tensor.3d" LOAD
                     ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;")
TENSOR_KERNEL(store2, "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];")
TENSOR_KERNEL(reduce1,
              "cp.reduce.async.bulk.tensor.1d.global.shared::cta.max.bulk_group [%1, {%2}], [%0];")
