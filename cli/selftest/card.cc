#include "cli/selftest/card.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "base/input.h"

namespace cudaguard::selftest {
namespace {

constexpr char kKernels[] =
#include "cli/selftest/kernels.ptx.inc"
    ;

}  // namespace

DriverError::DriverError(const char* call, CUresult error)
    : runtime_error(absl::StrCat(call, " gave ", ErrorName(error))), result(error) {}

void Require(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw DriverError(call, result);
}

CUdevice OpenDevice(int ordinal) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw InputError(absl::StrCat("no NVIDIA driver: ", dlerror()));
  }
  if (const CUresult result = CUDAGUARD_DRIVER(cuInit)(0); result != CUDA_SUCCESS) {
    throw InputError(absl::StrCat("no usable GPU: cuInit gave ", ErrorName(result)));
  }
  CUdevice device = 0;
  if (CUDAGUARD_DRIVER(cuDeviceGet)(&device, ordinal) != CUDA_SUCCESS) {
    throw InputError(absl::StrCat("there is no device ", ordinal));
  }
  return device;
}

Card::Card(CUdevice device) : device_(device) {
  CUcontext context = nullptr;
  CUDAGUARD_REQUIRE(cuDevicePrimaryCtxRetain, &context, device);
  CUDAGUARD_REQUIRE(cuCtxSetCurrent, context);
  CUDAGUARD_REQUIRE(cuModuleLoadData, &module_, kKernels);
  CUDAGUARD_REQUIRE(cuMemAlloc, &log_, sizeof(Mismatches));
  TakeMismatches();
}

int Card::Attribute(CUdevice_attribute attribute) const {
  return DeviceAttribute(attribute, device_);
}

std::string Card::Name() const {
  char name[256] = {};
  CUDAGUARD_REQUIRE(cuDeviceGetName, name, sizeof name - 1, device_);
  return name;
}

CUfunction Card::Kernel(const char* name) const {
  CUfunction kernel = nullptr;
  CUDAGUARD_REQUIRE(cuModuleGetFunction, &kernel, module_, name);
  return kernel;
}

Mismatches Card::TakeMismatches() const {
  Mismatches found;
  CUDAGUARD_REQUIRE(cuMemcpyDtoH, &found, log_, sizeof found);
  CUDAGUARD_REQUIRE(cuMemsetD8, log_, 0, sizeof found);
  return found;
}

void Card::LaunchWith(CUfunction kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
                      void** arguments) {
  CUDAGUARD_REQUIRE(cuLaunchKernel, kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr,
                    arguments, nullptr);
}

}  // namespace cudaguard::selftest
