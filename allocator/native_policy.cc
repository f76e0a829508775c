#include "allocator/native_policy.h"

#include <link.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/options.h"

namespace cudaguard {
namespace {

std::atomic<uint64_t>& NativeGap(absl::string_view why) {
  return GapCounter(Gap::kNativeAllocations, why);
}

// UCX caches device ranges by patching the driver's free functions, which would miss our reuse.
bool IsUcxLoaded() {
  static std::atomic<bool> loaded;
  static std::atomic<uint64_t> searched_at_load_count;
  uint64_t load_count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* count) {
        *static_cast<uint64_t*>(count) = module->dlpi_adds;
        if (std::strstr(module->dlpi_name, "/libuct_cuda") != nullptr) loaded = true;
        return static_cast<int>(loaded || module->dlpi_adds == searched_at_load_count);
      },
      &load_count);
  searched_at_load_count = load_count;
  return loaded;
}

}  // namespace

std::atomic<uint64_t>* WhyNative(const DeviceTraits& traits) {
  if (GetOptions().allocator == AllocatorMode::kNative) {
    static auto& gap = NativeGap("allocator=native is set");
    return &gap;
  }
  if (traits.granule == 0) {
    static auto& gap = NativeGap("the device has no virtual memory management");
    return &gap;
  }
  if (IsUcxLoaded()) {
    static auto& gap = NativeGap("UCX's CUDA transport is loaded");
    return &gap;
  }
  return nullptr;
}

std::atomic<uint64_t>& MemoryPressureGap() {
  static auto& gap = NativeGap("device memory or address space ran short");
  return gap;
}

}  // namespace cudaguard
