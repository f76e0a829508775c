// Initialisation, devices, contexts and errors.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/stand_in/driver_state.h"

namespace stand_in {
namespace {

// Plain data, as calls arrive after thread-local destructors have run.
thread_local CUcontext context_stack[16];
thread_local int context_depth = 0;

uint64_t Setting(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoull(value, nullptr, 0) : fallback;
}

int DeviceCount() { return static_cast<int>(Setting("STAND_IN_DEVICES", 1)); }

CUcontext Primary(CUdevice device) {
  static CUctx_st contexts[] = {{0, 0, false}, {1, 0, false}};
  return &contexts[device];
}

CUresult Destroy(CUcontext context) {
  const std::lock_guard lock(Driver().mutex);
  FreeMemoryOf(context);
  context->active = false;
  return CUDA_SUCCESS;
}

bool ShouldFail(const char* function) {
  static const char* const plan = std::getenv("STAND_IN_FAIL");
  static uint64_t calls = 0;
  const char* colon = plan != nullptr ? std::strchr(plan, ':') : nullptr;
  if (colon == nullptr || (plan[0] != '*' && std::string(plan, colon) != function)) return false;
  if (++calls != std::strtoull(colon + 1, nullptr, 10)) return false;
  std::fprintf(stderr, "stand-in driver: failing %s\n", function);
  return true;
}

}  // namespace

State& Driver() {
  static auto* const state = new State();
  return *state;
}

uint64_t TotalMemory() { return Setting("STAND_IN_MEMORY", uint64_t{64} << 30); }

CUcontext Current() { return context_depth > 0 ? context_stack[context_depth - 1] : nullptr; }

CUresult Enter(const char* function) {
  if (!Driver().initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (ShouldFail(function)) return CUDA_ERROR_OUT_OF_MEMORY;
  return Driver().fault_noticed ? Driver().fault : CUDA_SUCCESS;
}

CUresult Wait() {
  Driver().fault_noticed = Driver().fault != CUDA_SUCCESS;
  return Driver().fault;
}

}  // namespace stand_in

using stand_in::Current;
using stand_in::Driver;

CUresult cuInit(unsigned /*flags*/) {
  const std::lock_guard lock(Driver().mutex);
  if (stand_in::DeviceCount() == 0) return CUDA_ERROR_NO_DEVICE;
  Driver().initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(stand_in::Setting("STAND_IN_VERSION", CUDA_VERSION));
  return CUDA_SUCCESS;
}

// Stands for a call that a later release adds.
extern "C" [[gnu::visibility("default")]] CUresult cuLaunchOfTomorrow() { return CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      *name = "CUDA_ERROR_ILLEGAL_ADDRESS";
      return CUDA_SUCCESS;
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      *name = "CUDA_ERROR_LAUNCH_TIMEOUT";
      return CUDA_SUCCESS;
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
      *name = "CUDA_ERROR_HARDWARE_STACK_ERROR";
      return CUDA_SUCCESS;
    case CUDA_ERROR_NO_DEVICE:
      *name = "CUDA_ERROR_NO_DEVICE";
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

// Knows one version of each function, and no per-thread forms.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* /*status*/) {
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const auto lookup = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  *function = lookup(self, (std::string(name) + "_v2").c_str());
  if (*function == nullptr) *function = lookup(self, name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = stand_in::DeviceCount();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal < stand_in::DeviceCount() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  std::snprintf(id, length, "0000:%02x:00.0", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "stand-in driver (no GPU)");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = stand_in::TotalMemory();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      *value = 512;
      break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *value = static_cast<int>(stand_in::Setting("STAND_IN_CAPABILITY", 9));
      break;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
      *value = static_cast<int>(stand_in::Setting("STAND_IN_SHARES_HOST_ADDRESSES", 1));
      break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
      *value = 1;
      break;
    default:
      *value = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  const std::lock_guard lock(Driver().mutex);
  *context = Current();
  return Driver().initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  stand_in::context_stack[stand_in::context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (Current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != nullptr) *context = Current();
  --stand_in::context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  cuCtxPopCurrent(nullptr);
  return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (Current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = Current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
  STAND_IN_ENTER();
  return cuCtxPushCurrent(*context = new CUctx_st{device});
}

CUresult cuCtxDestroy(CUcontext context) {
  if (Current() == context) cuCtxPopCurrent(nullptr);
  return stand_in::Destroy(context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock(Driver().mutex);
  *context = stand_in::Primary(device);
  ++(*context)->retains;
  (*context)->active = true;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const std::lock_guard lock(Driver().mutex);
  CUcontext context = stand_in::Primary(device);
  return --context->retains == 0 ? stand_in::Destroy(context) : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return stand_in::Destroy(stand_in::Primary(device));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  const std::lock_guard lock(Driver().mutex);
  *flags = 0;
  *active = stand_in::Primary(device)->active ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext /*owner*/, unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuCtxDisablePeerAccess(CUcontext /*owner*/) { return CUDA_SUCCESS; }
