// Kernels that launch kernels.
#include "tests/gpu/scenarios/scenario.h"

__global__ void Leaf(int* to, int value) {
  to[threadIdx.x] = value;  // ACCESS
}

__global__ void Branch(int* to, int depth, int threads) {
  if (depth == 0) {
    Leaf<<<1, threads>>>(to, 5);
  } else {
    Branch<<<1, 1>>>(to, depth - 1, threads);
  }
}

BUGGY(GrandchildOverruns, "out-of-bounds-write") {
  int* data = Zeroed<int>(100);
  Branch<<<1, 1>>>(data, 2, 100 + bug);  // BUG
  REQUIRE(ValueAt(data + 99) == 5);
}
