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

// The volatile accesses make a warp take each slow path as one, though its lanes are apart and only
// some of them need it.
__global__ void Scatter(int* const* lists, const int* keys, int* total) {
  __shared__ volatile int counts[4];
  int count = 0;
  for (int i = threadIdx.x; __any_sync(~0u, i < 1000); i += blockDim.x) {
    const bool is_odd = i < 1000 && keys[i] % 2 != 0;
    if (is_odd) lists[keys[i] % 3][i] = i;
    count += __popc(__ballot_sync(~0u, is_odd));
  }
  if (threadIdx.x % 32 == 0) counts[threadIdx.x / 32] = count;
  __barrier_sync(0);
  if (threadIdx.x == 0) Leaf<<<1, 1>>>(total, counts[0] + counts[1] + counts[2] + counts[3]);
}

__global__ void Prepare(int** lists, int* a, int* b, int* c, int* keys) {
  lists[threadIdx.x % 3] = threadIdx.x % 3 == 0 ? a : threadIdx.x % 3 == 1 ? b : c;
  keys[threadIdx.x] = threadIdx.x * 7;
}

CORRECT(LanesThatAreApartLeaveTheSlowPathTogether) {
  int **lists = Zeroed<int*>(3), *keys = Zeroed<int>(1000), *total = Zeroed<int>(1);
  Prepare<<<1, 1000>>>(lists, Zeroed<int>(1000), Zeroed<int>(1000), Zeroed<int>(1000), keys);
  Scatter<<<1, 128>>>(lists, keys, total);
  EXPECT(ValueAt(total) == 500);
}
