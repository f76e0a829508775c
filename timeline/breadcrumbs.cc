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

// Our own mapping, because the driver's pinned memory goes away with the context.
Breadcrumbs::Breadcrumbs(CUcontext context)
    : page_(mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  const OwnCallScope scope(context);
  CUdeviceptr base = 0;
  if (page_ == MAP_FAILED ||
      CUDAGUARD_DRIVER(cuMemHostRegister)(page_, kPageBytes, CU_MEMHOSTREGISTER_DEVICEMAP) !=
          CUDA_SUCCESS ||
      CUDAGUARD_DRIVER(cuMemHostGetDevicePointer)(&base, page_, 0) != CUDA_SUCCESS) {
    return;
  }
  for (size_t index = 0; index < kPageBytes / sizeof(uint64_t); ++index) {
    unused_.push_back({static_cast<uint64_t*>(page_) + index, base + index * sizeof(uint64_t)});
  }
}

Breadcrumbs::~Breadcrumbs() {
  if (page_ != MAP_FAILED) munmap(page_, kPageBytes);
}

Breadcrumb Breadcrumbs::Take() {
  if (unused_.empty()) return {};
  const Breadcrumb taken = unused_.back();
  unused_.pop_back();
  return taken;
}

void Breadcrumbs::Give(Breadcrumb breadcrumb) {
  if (breadcrumb.word != nullptr) unused_.push_back(breadcrumb);
}

}  // namespace cudaguard
