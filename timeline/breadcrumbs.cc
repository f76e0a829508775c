#include "timeline/breadcrumbs.h"

#include <sys/mman.h>

#include "base/driver/driver.h"

namespace cudaguard {
namespace {

constexpr size_t kPageBytes = 16 << 10;

}  // namespace

void Breadcrumb::Drop(CUstream stream, Sequence sequence) const {
  // With CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER it would be lost in a fault.
  CUDAGUARD_DRIVER(cuStreamWriteValue64)
  (stream, device_address, sequence, CU_STREAM_WRITE_VALUE_DEFAULT);
}

Breadcrumb Breadcrumbs::Take(CUcontext context) {
  auto [entry, added] = pages_.try_emplace(context);
  Page& page = entry->second;
  if (added) {
    // Our own mapping, because the driver's pinned memory goes away with the context.
    page.memory =
        mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const OwnCallScope scope(context);
    CUdeviceptr base = 0;
    if (page.memory != MAP_FAILED &&
        CUDAGUARD_DRIVER(cuMemHostRegister)(page.memory, kPageBytes,
                                            CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS &&
        CUDAGUARD_DRIVER(cuMemHostGetDevicePointer)(&base, page.memory, 0) == CUDA_SUCCESS) {
      for (size_t index = 0; index < kPageBytes / sizeof(uint64_t); ++index) {
        page.unused.push_back(
            {static_cast<uint64_t*>(page.memory) + index, base + index * sizeof(uint64_t)});
      }
    }
  }
  if (page.unused.empty()) return {};
  const Breadcrumb taken = page.unused.back();
  page.unused.pop_back();
  return taken;
}

void Breadcrumbs::Give(CUcontext context, Breadcrumb breadcrumb) {
  if (breadcrumb.word != nullptr) pages_.at(context).unused.push_back(breadcrumb);
}

void Breadcrumbs::Forget(CUcontext context) {
  const auto page = pages_.extract(context);
  if (page && page.mapped().memory != MAP_FAILED) munmap(page.mapped().memory, kPageBytes);
}

}  // namespace cudaguard
