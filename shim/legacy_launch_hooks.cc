#include "shim/legacy_launch_hooks.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/driver/driver.h"
#include "base/driver/packed_parameters.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/launches.h"
#include "kernels/modules/kernel_registry.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cudaguard {
namespace {

// Most take their shape and parameters from the function, where earlier calls put them. We keep a
// copy, and set our own parameter in the same way.
struct Setup {
  Dim3 block{};
  uint32_t shared_bytes = 0;
  std::string parameters;
};

struct Setups {
  Mutex mutex{LockRank::kLeaf};
  std::map<CUfunction, Setup> by_function;
};

template <typename Action>
auto WithSetup(CUfunction function, Action action) {
  auto& setups = Immortal<Setups>();
  const std::lock_guard lock(setups.mutex);
  return action(setups.by_function[function]);
}

void RememberParameter(CUfunction function, int offset, const void* bytes, size_t size) {
  WithSetup(function, [&](Setup& setup) {
    setup.parameters.resize(std::max(setup.parameters.size(), offset + size));
    std::memcpy(&setup.parameters[offset], bytes, size);
  });
}

// `all` holds the program's parameters, which the function has already, and then ours.
void SetOwnParameter(CUfunction function, absl::string_view all) {
  const uint32_t offset = FindKernel(function).layout->header_offset;
  CUDAGUARD_DRIVER(cuParamSetv)
  (function, static_cast<int>(offset), const_cast<char*>(all.data()) + offset, all.size() - offset);
  CUDAGUARD_DRIVER(cuParamSetSize)(function, all.size());
}

CUresult LaunchAsSetUp(const Call& call, CUfunction function, int width, int height,
                       CUstream stream, absl::FunctionRef<CUresult()> forward) {
  Setup setup = WithSetup(function, [](const Setup& setup) { return setup; });
  size_t size = setup.parameters.size();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, setup.parameters.data(),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  return Launch({.api = call.api,
                 .function = function,
                 .shape = {{static_cast<uint32_t>(width), static_cast<uint32_t>(height), 1},
                           setup.block,
                           setup.shared_bytes},
                 .stream = call.Resolve(stream),
                 .extra = extra},
                [&](void** /*parameters*/, void** new_extra) {
                  if (new_extra != extra) SetOwnParameter(function, *PackedParameters(new_extra));
                  return forward();
                });
}

// The launches nest, each in its own context, so that one call forwards them all.
CUresult LaunchEach(const Call& call, std::span<CUDA_LAUNCH_PARAMS> rest,
                    absl::FunctionRef<CUresult()> forward) {
  if (rest.empty()) return forward();
  CUDA_LAUNCH_PARAMS& launch = rest.front();
  CUcontext context = nullptr;
  CUDAGUARD_DRIVER(cuStreamGetCtx)(launch.hStream, &context);
  const OwnCallScope scope(context);
  return Launch({.api = call.api,
                 .function = launch.function,
                 .shape = {{launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                           {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                           launch.sharedMemBytes},
                 .stream = call.Resolve(launch.hStream),
                 .parameters = launch.kernelParams},
                [&](void** parameters, void** /*extra*/) {
                  launch.kernelParams = parameters;
                  return LaunchEach(call, rest.subspan(1), forward);
                });
}

}  // namespace

CUresult FuncSetBlockShape(const Call& call, CUfunction function, int x, int y, int z) {
  const CUresult result = call.Forward(function, x, y, z);
  const Dim3 block{static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
  if (result == CUDA_SUCCESS) WithSetup(function, [&](Setup& setup) { setup.block = block; });
  return result;
}

CUresult FuncSetSharedSize(const Call& call, CUfunction function, unsigned bytes) {
  const CUresult result = call.Forward(function, bytes);
  if (result == CUDA_SUCCESS)
    WithSetup(function, [&](Setup& setup) { setup.shared_bytes = bytes; });
  return result;
}

CUresult ParamSetInteger(const Call& call, CUfunction function, int offset, unsigned value) {
  const CUresult result = call.Forward(function, offset, value);
  if (result == CUDA_SUCCESS) RememberParameter(function, offset, &value, sizeof value);
  return result;
}

CUresult ParamSetBytes(const Call& call, CUfunction function, int offset, void* bytes,
                       unsigned size) {
  const CUresult result = call.Forward(function, offset, bytes, size);
  if (result == CUDA_SUCCESS) RememberParameter(function, offset, bytes, size);
  return result;
}

CUresult LaunchOneBlock(const Call& call, CUfunction function) {
  return LaunchAsSetUp(call, function, 1, 1, nullptr, [&] { return call.Forward(function); });
}

CUresult LaunchGrid(const Call& call, CUfunction function, int width, int height) {
  return LaunchAsSetUp(call, function, width, height, nullptr,
                       [&] { return call.Forward(function, width, height); });
}

CUresult LaunchGridAsync(const Call& call, CUfunction function, int width, int height,
                         CUstream stream) {
  return LaunchAsSetUp(call, function, width, height, stream,
                       [&] { return call.Forward(function, width, height, stream); });
}

CUresult LaunchOnSeveralDevices(const Call& call, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                unsigned flags) {
  if (launches == nullptr) return call.Forward(launches, count, flags);
  std::vector<CUDA_LAUNCH_PARAMS> copies(launches, launches + count);
  return LaunchEach(call, copies, [&] { return call.Forward(copies.data(), count, flags); });
}

}  // namespace cudaguard
