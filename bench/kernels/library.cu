// CUB's kernels, which are tuned to the last register.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "benchmark.h"

namespace bench {
namespace {

constexpr int kCount = 1 << 24;

// `call(storage, bytes)` is a CUB call, which first asks how much storage it needs.
template <typename Call>
void MeasureWithStorage(const char* name, const DeviceArray<unsigned>& output, const Call& call) {
  size_t bytes = 0;
  Require(call(nullptr, bytes));
  const DeviceArray<char> storage(bytes);
  Measure(name, output, [&] { Require(call(storage.get(), bytes)); });
}

}  // namespace

void RunLibrary() {
  const DeviceArray<unsigned> in(kCount, Hash), out(kCount);
  MeasureWithStorage("cub_sort", out, [&](void* storage, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(storage, bytes, in.get(), out.get(), kCount);
  });
  MeasureWithStorage("cub_scan", out, [&](void* storage, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(storage, bytes, in.get(), out.get(), kCount);
  });
}

}  // namespace bench
