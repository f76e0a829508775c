// Calls into the real CUDA driver, past our hooks.
#pragma once

#include <cuda.h>

#include <string>

// The driver's own `function`, typed by cuda.h: CUDAGUARD_DRIVER(cuMemRelease)(handle).
// One that this driver lacks returns CUDA_ERROR_NOT_SUPPORTED.
#define CUDAGUARD_DRIVER(function) CUDAGUARD_DRIVER_SYMBOL(function)
#define CUDAGUARD_DRIVER_SYMBOL(symbol)                                                           \
  ([] {                                                                                           \
    static const auto real =                                                                      \
        reinterpret_cast<decltype(&(symbol))>(::cudaguard::DriverFunctionOrUnsupported(#symbol)); \
    return real;                                                                                  \
  }())

namespace cudaguard {

// Null when the driver lacks `symbol` or the program has not loaded a driver.
void* FindDriverFunction(const char* symbol);
void* DriverFunctionOrUnsupported(const char* symbol);

// That of driver 555. An older one cannot tell a kernel's parameters, or when a context is idle.
inline constexpr int kOldestDriver = 12050;

// What CUDA promises of every allocation.
inline constexpr int kPromisedAlignment = 256;

std::string ErrorName(CUresult result);

// Whether `result` says that a kernel faulted, which ends the process's use of CUDA.
bool IsDeviceFault(CUresult result);

// Null when the thread has none.
CUcontext CurrentContext();

// 0 when the thread has no context.
CUdevice CurrentDevice();

// 0 when the driver does not know the attribute.
int DeviceAttribute(CUdevice_attribute attribute, CUdevice device);

// Such as 90 for 9.0.
int ComputeCapabilityOf(CUdevice device);

// Makes a scope safe for calls of our own: `context` is current, and a graph capture in any thread
// does not forbid them.
class OwnCallScope {
 public:
  explicit OwnCallScope(CUcontext context = nullptr);
  ~OwnCallScope();
  OwnCallScope(const OwnCallScope&) = delete;
  OwnCallScope& operator=(const OwnCallScope&) = delete;

 private:
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool pushed_ = false;
};

}  // namespace cudaguard
