#include "kernels/modules/kernel_catalog.h"

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <unordered_map>

#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"
#include "base/driver/driver.h"
#include "base/driver/packed_parameters.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

constexpr uint64_t kLowestAddress = uint64_t{1} << 32;
constexpr uint64_t kHighestAddress = uint64_t{1} << 47;

struct Catalog {
  Mutex mutex{LockRank::kLeaf};
  std::unordered_map<CUfunction, const Kernel*> by_handle;
  std::set<Kernel> distinct;  // So that loading a module again takes no more memory.
};

// Changes whenever a handle may have come to mean another kernel.
std::atomic<uint64_t> generation{1};

Kernel Query(CUfunction function, bool has_inline_checks) {
  const char* name = nullptr;
  auto* const library_kernel = reinterpret_cast<CUkernel>(function);
  const bool is_function = CUDAGUARD_DRIVER(cuFuncGetName)(&name, function) == CUDA_SUCCESS;
  if (!is_function && CUDAGUARD_DRIVER(cuKernelGetName)(&name, library_kernel) != CUDA_SUCCESS) {
    return {.name = "(unnamed kernel)"};
  }
  Kernel kernel{.name = name};
  for (size_t index = 0, offset = 0, size = 0;; ++index) {
    const CUresult result =
        is_function ? CUDAGUARD_DRIVER(cuFuncGetParamInfo)(function, index, &offset, &size)
                    : CUDAGUARD_DRIVER(cuKernelGetParamInfo)(library_kernel, index, &offset, &size);
    if (result != CUDA_SUCCESS) break;
    kernel.parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
  }
  if (has_inline_checks && !kernel.parameters.empty()) kernel.parameters.pop_back();
  return kernel;
}

const Kernel& FindOrQuery(CUfunction function, bool has_inline_checks) {
  auto& catalog = Immortal<Catalog>();
  std::unique_lock lock(catalog.mutex);
  if (const auto known = catalog.by_handle.find(function); known != catalog.by_handle.end())
    return *known->second;
  lock.unlock();
  Kernel kernel = Query(function, has_inline_checks);
  lock.lock();
  return *(catalog.by_handle[function] = &*catalog.distinct.insert(std::move(kernel)).first);
}

}  // namespace

const Kernel& LookUpKernel(CUfunction function, bool has_inline_checks) {
  struct Recent {
    CUfunction function;
    uint64_t generation;
    const Kernel* kernel;
  };
  static thread_local std::array<Recent, 256> recents{};
  Recent& recent = recents[absl::HashOf(function) % recents.size()];
  const uint64_t now = generation.load(std::memory_order_acquire);
  if (recent.function != function || recent.generation != now) {
    recent = {function, now, &FindOrQuery(function, has_inline_checks)};
  }
  return *recent.kernel;
}

void ForgetKernels() {
  auto& catalog = Immortal<Catalog>();
  const std::lock_guard lock(catalog.mutex);
  catalog.by_handle.clear();
  ++generation;
}

ArgumentScan ScanArguments(const Kernel& kernel, void** parameters, void** extra) {
  const absl::string_view packed = PackedParameters(extra).value_or("");
  ArgumentScan scan;
  // Some kernels take hundreds, and growing the result for them would take the heap several times.
  absl::InlinedVector<PointerArgument, 512> pointers;
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    const auto [offset, size] = kernel.parameters[index];
    const char* bytes = nullptr;
    if (parameters != nullptr) {
      bytes = static_cast<const char*>(parameters[index]);
    } else if (offset + size <= packed.size()) {
      bytes = &packed[offset];
    }
    if (bytes == nullptr) break;
    scan.hash = absl::HashOf(scan.hash, absl::string_view(bytes, size));
    if (offset % sizeof(uint64_t) != 0) continue;
    for (uint32_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + at, sizeof word);
      if (word < kLowestAddress || word >= kHighestAddress) continue;
      pointers.push_back({word, static_cast<uint16_t>(index), static_cast<uint16_t>(offset + at)});
    }
  }
  scan.pointers.assign(pointers.begin(), pointers.end());
  return scan;
}

}  // namespace cudaguard
