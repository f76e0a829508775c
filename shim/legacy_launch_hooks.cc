// The deprecated ways to launch a kernel.
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/driver.h"
#include "base/immortal.h"
#include "inline_checks/inline_checks.h"
#include "inline_checks/kernel_registry.h"
#include "report/coverage.h"
#include "shim/module_hooks.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cudaguard {
namespace {

// Most take their parameters from the function, where earlier calls put them. We keep a copy, to
// find the pointers, and set our own parameter in the same way.
struct Parameters {
  std::mutex mutex;
  std::map<CUfunction, std::string> by_function;
};

CUresult Remember(CUresult result, CUfunction function, int offset, const void* bytes,
                  size_t size) {
  if (result != CUDA_SUCCESS) return result;
  auto& parameters = Immortal<Parameters>();
  const std::lock_guard lock(parameters.mutex);
  std::string& packed = parameters.by_function[function];
  packed.resize(std::max(packed.size(), offset + size));
  std::memcpy(&packed[offset], bytes, size);
  return result;
}

std::string PackedParameters(CUfunction function) {
  auto& parameters = Immortal<Parameters>();
  const std::lock_guard lock(parameters.mutex);
  return parameters.by_function[function];
}

void Count(std::atomic<uint64_t>* gap) {
  CountLaunches(gap == nullptr ? Coverage::kExact : Coverage::kGuarded);
  if (gap != nullptr) ++*gap;
}

void AddChecks(CUfunction function) {
  const KernelChecks kernel = FindKernel(function);
  Count(kernel.layout == nullptr ? kernel.gap : nullptr);
  if (kernel.layout == nullptr) return;
  const uint32_t offset = kernel.layout->header_offset;
  std::string packed = PackedParameters(function);
  size_t size = packed.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                   &size, CU_LAUNCH_PARAM_END};
  const CheckedLaunch launch({.function = function,
                              .context = CurrentContext(),
                              .extra = extra,
                              .sequence = NextSequence(),
                              .stack = CaptureStack()});
  const auto total = static_cast<unsigned>(*static_cast<size_t*>(launch.extra()[3]));
  CUDAGUARD_DRIVER(cuParamSetv)
  (function, static_cast<int>(offset), static_cast<char*>(launch.extra()[1]) + offset,
   total - offset);
  CUDAGUARD_DRIVER(cuParamSetSize)(function, total);
}

}  // namespace

CUresult ParamSetInteger(const Call& call, CUfunction function, int offset, unsigned value) {
  return Remember(call.Forward(function, offset, value), function, offset, &value, sizeof(value));
}

CUresult ParamSetBytes(const Call& call, CUfunction function, int offset, void* bytes,
                       unsigned size) {
  return Remember(call.Forward(function, offset, bytes, size), function, offset, bytes, size);
}

CUresult LaunchOneBlock(const Call& call, CUfunction function) {
  AddChecks(function);
  return call.Forward(function);
}

CUresult LaunchGrid(const Call& call, CUfunction function, int width, int height) {
  AddChecks(function);
  return call.Forward(function, width, height);
}

CUresult LaunchGridAsync(const Call& call, CUfunction function, int width, int height,
                         CUstream stream) {
  AddChecks(function);
  return call.Forward(function, width, height, stream);
}

CUresult LaunchOnSeveralDevices(const Call& call, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                unsigned flags) {
  if (launches == nullptr) return call.Forward(launches, count, flags);
  std::vector<CUDA_LAUNCH_PARAMS> copies(launches, launches + count);
  std::deque<CheckedLaunch> checked;
  for (CUDA_LAUNCH_PARAMS& launch : copies) {
    CUcontext context = nullptr;
    CUDAGUARD_DRIVER(cuStreamGetCtx)(launch.hStream, &context);
    const OwnCallScope scope(context);
    checked.emplace_back(LaunchRequest{.function = launch.function,
                                       .context = context,
                                       .parameters = launch.kernelParams,
                                       .sequence = NextSequence(),
                                       .stack = CaptureStack()});
    launch.kernelParams = checked.back().parameters();
    Count(checked.back().gap());
  }
  return call.Forward(copies.data(), count, flags);
}

}  // namespace cudaguard
