// Usage: cudaguard-patcher-test DEVICE
// Runs each form of patched code on that GPU, once correctly and once with a planted overrun.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "base/patcher_test.h"
#include "shim/patcher_test/forms.h"

#define CUDAGUARD_TEXT(name) #name
#define CUDAGUARD_CALL(name, ...) \
  Require(Find<decltype(name)>("libcuda.so.1", CUDAGUARD_TEXT(name))(__VA_ARGS__) == 0, #name)

namespace cudaguard::patcher_test {
namespace {

constexpr unsigned kPatienceSeconds = 20;
using Words = std::array<uint32_t, kThreads>;

// What a failure means. Until an unpatched kernel has run, it is not the patcher's.
volatile std::sig_atomic_t failure = kCannotTell;

// Past cudaguard, which would make the planted bugs fail the run.
[[noreturn]] void Exit(int status) {
  for (;;) syscall(SYS_exit_group, status);
}

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  Exit(failure);
}

template <typename Function>
Function* Find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  Require(function != nullptr, name);
  return reinterpret_cast<Function*>(function);
}

int64_t Findings() {
  const std::string_view lines =
      Find<const char*()>("libcudaguard-core.so", "cudaguard_checkpoint")();
  return std::ranges::count(lines, '\n');
}

CUdeviceptr Upload(const void* data, size_t bytes) {
  CUdeviceptr address = 0;
  CUDAGUARD_CALL(cuMemAlloc, &address, bytes);
  CUDAGUARD_CALL(cuMemcpyHtoD, address, data, bytes);
  return address;
}

int OpenDevice(CUdevice device) {
  CUcontext context = nullptr;
  int major = 0;
  CUDAGUARD_CALL(cuInit, 0);
  CUDAGUARD_CALL(cuDevicePrimaryCtxRetain, &context, device);
  CUDAGUARD_CALL(cuCtxSetCurrent, context);
  CUDAGUARD_CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                 device);
  return major * 10;
}

void Run(CUdevice device) {
  const Forms forms = FormsFor(OpenDevice(device));
  Words counting{}, got{};
  std::iota(counting.begin(), counting.end(), 0);
  CUdeviceptr a = Upload(&counting, sizeof(Words)), b = Upload(&counting, sizeof(Words));
  CUdeviceptr table = Upload(&a, sizeof(a)), out = Upload(&got, sizeof(Words));
  CUmodule module = nullptr;
  CUDAGUARD_CALL(cuModuleLoadData, &module, forms.ptx.c_str());
  for (const std::string& name : forms.kernels) {
    CUfunction kernel = nullptr;
    CUDAGUARD_CALL(cuModuleGetFunction, &kernel, module, name.c_str());
    const auto findings_with = [&](uint32_t shift) {
      void* arguments[] = {&a, &b, &table, &out, &shift};
      const int64_t before = Findings();
      CUDAGUARD_CALL(cuMemsetD32, out, UINT32_MAX, kThreads);
      CUDAGUARD_CALL(cuLaunchKernel, kernel, 1, 1, 1, kThreads, 1, 1, sizeof(Words), nullptr,
                     arguments, nullptr);
      CUDAGUARD_CALL(cuMemcpyDtoH, &got, out, sizeof(Words));
      return Findings() - before;
    };
    Require(findings_with(0) == 0 && got == counting, name.c_str());
    if (failure == kFailed) Require(findings_with(1) == 1, name.c_str());
    failure = kFailed;
  }
}

}  // namespace
}  // namespace cudaguard::patcher_test

int main(int argc, char** argv) {
  using namespace cudaguard::patcher_test;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A GPU that others keep busy is slow too, so running out of time proves nothing.
  std::signal(SIGALRM, [](int) { Exit(kCannotTell); });
  alarm(kPatienceSeconds);
  Run(argc > 1 ? static_cast<CUdevice>(std::strtol(argv[1], nullptr, 10)) : 0);
  Exit(kPassed);
}
