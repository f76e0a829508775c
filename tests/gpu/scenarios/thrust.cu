// Thrust, and through it CUB: long, tuned kernels that the program compiles itself.
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "tests/gpu/scenarios/scenario.h"

CORRECT(SortScanAndReduceAtOddSizes) {
  for (int n : {1, 33, 4099, 1'000'003}) {
    thrust::device_vector<int> keys(n);
    thrust::sequence(keys.begin(), keys.end(), n, -1);
    thrust::sort(keys.begin(), keys.end());
    EXPECT(keys.front() == 1 && keys.back() == n);
    thrust::inclusive_scan(keys.begin(), keys.end(), keys.begin(), cuda::minimum<int>());
    EXPECT(thrust::reduce(keys.begin() + 1, keys.end()) == n - 1);
  }
}

BUGGY(OutputVectorTooShort, "out-of-bounds-write") {
  const thrust::device_vector<int> in(1000, 1);
  thrust::device_vector<int> out(1000 - bug);                 // ALLOC
  thrust::inclusive_scan(in.begin(), in.end(), out.begin());  // BUG
  REQUIRE(out[998] == 999);
}
