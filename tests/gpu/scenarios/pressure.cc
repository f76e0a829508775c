// Scenarios that measure or fill the GPU's memory, and so need the GPU to themselves.
#include <vector>

#include "tests/gpu/scenarios/scenario.h"

namespace {

constexpr size_t kMiB = 1 << 20, kGiB = 1 << 30;

size_t FreeBytes() {
  size_t free = 0, total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

}  // namespace

// Pages of its own would make each small allocation four times its size.
CORRECT(FillNinetyFivePercent, ALONE) {
  size_t free, total;
  CHECK(cudaMemGetInfo(&free, &total));
  CHECK(cudaFree(Zeroed<char>(200 * kMiB)));
  std::vector<void*> blocks;
  size_t used = total - free;
  const auto fill_to = [&](size_t target, size_t size) {
    for (; used + size <= target; used += size) CHECK(cudaMalloc(&blocks.emplace_back(), size));
  };
  fill_to(used + kGiB, kMiB / 2);
  fill_to(total / 100 * 94, kGiB / 2);
  fill_to(total / 100 * 95, kMiB / 2);
  CHECK(cudaMemset(blocks.back(), 1, kMiB / 2));
  EXPECT(ValueAt(static_cast<char*>(blocks.back())) == 1);
}

CORRECT(ARealOutOfMemory, ALONE) {
  const size_t free = FreeBytes();
  std::vector<void*> blocks;
  void* block;
  cudaError_t status;
  while ((status = cudaMalloc(&block, 2 * kGiB)) == cudaSuccess) blocks.push_back(block);
  EXPECT(status == cudaErrorMemoryAllocation);
  EXPECT(blocks.size() >= (free - 256 * kMiB) / (2 * kGiB));
  for (void* held : blocks) CHECK(cudaFree(held));
  // What was freed must be there for the driver's other allocators too.
  CHECK(cudaMallocAsync(&block, blocks.size() * 2 * kGiB, nullptr));
  CHECK(cudaFree(block));
}

CORRECT(AllThatIsReportedFreeCanBeHad, ALONE) {
  for (int i = 0; i < 100; ++i) CHECK(cudaFree(Zeroed<char>(3 * kMiB)));
  void* block;
  CHECK(cudaMalloc(&block, FreeBytes() - 16 * kMiB));
}

CORRECT(FreesAndResetsGiveMemoryBack, ALONE) {
  CHECK(cudaFree(Zeroed<char>(1)));
  const size_t before = FreeBytes();
  char* data = Zeroed<char>(100 * kMiB);
  EXPECT(before - FreeBytes() >= 100 * kMiB);
  CHECK(cudaFree(data));
  EXPECT(FreeBytes() + 8 * kMiB >= before);
  Zeroed<char>(4 * kGiB);
  CHECK(cudaDeviceReset());
  EXPECT(FreeBytes() + 64 * kMiB >= before);
}
