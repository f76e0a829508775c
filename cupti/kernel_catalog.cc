#include "cupti/kernel_catalog.h"

#include <cstring>
#include <mutex>
#include <span>
#include <unordered_map>

#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"
#include "base/driver.h"
#include "base/immortal.h"

namespace cudaguard {
namespace {

constexpr uint64_t kLowestAddress = uint64_t{1} << 32;
constexpr uint64_t kHighestAddress = uint64_t{1} << 47;

struct Catalog {
  std::mutex mutex;
  std::unordered_map<CUfunction, std::shared_ptr<const Kernel>> kernels;
};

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

std::span<const char> PackedArguments(void** extra) {
  const char* buffer = nullptr;
  size_t size = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const char*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  return {buffer, buffer != nullptr ? size : 0};
}

}  // namespace

std::shared_ptr<const Kernel> LookUpKernel(CUfunction function, bool has_inline_checks) {
  auto& catalog = Immortal<Catalog>();
  {
    const std::lock_guard lock(catalog.mutex);
    if (const auto known = catalog.kernels.find(function); known != catalog.kernels.end())
      return known->second;
  }
  auto kernel = std::make_shared<const Kernel>(Query(function, has_inline_checks));
  const std::lock_guard lock(catalog.mutex);
  return catalog.kernels[function] = kernel;
}

void ForgetKernels() {
  auto& catalog = Immortal<Catalog>();
  const std::lock_guard lock(catalog.mutex);
  catalog.kernels.clear();
}

ArgumentScan ScanArguments(const Kernel& kernel, void** parameters, void** extra) {
  const std::span<const char> packed = PackedArguments(extra);
  ArgumentScan scan;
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
      scan.pointers.push_back(
          {word, static_cast<uint16_t>(index), static_cast<uint16_t>(offset + at)});
    }
  }
  return scan;
}

}  // namespace cudaguard
