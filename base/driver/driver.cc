#include "base/driver/driver.h"

#include <dlfcn.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "base/loader.h"

namespace cudaguard {
namespace {

CUresult Unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

void* FindDriverFunction(const char* symbol) {
  static std::atomic<void*> driver;
  if (driver == nullptr) driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = driver == nullptr ? nullptr : RealDlsym(driver, symbol);
  if (function == nullptr) dlerror();  // Or the program would find our failure there.
  return function;
}

void* DriverFunctionOrUnsupported(const char* symbol) {
  void* function = FindDriverFunction(symbol);
  return function != nullptr ? function : reinterpret_cast<void*>(&Unsupported);
}

std::string ErrorName(CUresult result) {
  const char* name = nullptr;
  CUDAGUARD_DRIVER(cuGetErrorName)(result, &name);
  return name != nullptr ? name : absl::StrCat("CUDA error ", static_cast<int>(result));
}

bool IsDeviceFault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  CUDAGUARD_DRIVER(cuCtxGetCurrent)(&context);
  return context;
}

CUdevice CurrentDevice() {
  CUdevice device = 0;
  CUDAGUARD_DRIVER(cuCtxGetDevice)(&device);
  return device;
}

int DeviceAttribute(CUdevice_attribute attribute, CUdevice device) {
  int value = 0;
  CUDAGUARD_DRIVER(cuDeviceGetAttribute)(&value, attribute, device);
  return value;
}

int ComputeCapabilityOf(CUdevice device) {
  return DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) * 10 +
         DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

OwnCallScope::OwnCallScope(CUcontext context) {
  CUDAGUARD_DRIVER(cuThreadExchangeStreamCaptureMode)(&capture_mode_);
  pushed_ = context != nullptr && context != CurrentContext() &&
            CUDAGUARD_DRIVER(cuCtxPushCurrent)(context) == CUDA_SUCCESS;
}

OwnCallScope::~OwnCallScope() {
  CUcontext popped = nullptr;
  if (pushed_) CUDAGUARD_DRIVER(cuCtxPopCurrent)(&popped);
  CUDAGUARD_DRIVER(cuThreadExchangeStreamCaptureMode)(&capture_mode_);
}

}  // namespace cudaguard
