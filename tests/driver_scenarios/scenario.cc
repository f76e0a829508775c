#include "tests/driver_scenarios/scenario.h"

#include <unistd.h>

#include <latch>
#include <map>
#include <memory>
#include <string>
#include <thread>

namespace {

std::map<std::string, void (*)()>& Scenarios() {
  static std::map<std::string, void (*)()> scenarios;
  return scenarios;
}

CUfunction Kernel(const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK(cuModuleLoadData(&module, "the stand-in's own kernels"));
  CHECK(cuModuleGetFunction(&function, module, name));
  return function;
}

CUresult Launch(CUfunction kernel, CUdeviceptr base, int64_t offset, CUstream stream) {
  void* arguments[] = {&base, &offset};
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

}  // namespace

bool Register(const char* name, void (*body)()) { return Scenarios().emplace(name, body).second; }

void UseDevice(int device) {
  CUcontext context = nullptr;
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
}

void InThreads(int count, void (*body)()) {
  const auto done = std::make_shared<std::latch>(count);
  while (count-- > 0) {
    std::thread([done, body] {
      UseDevice(0);
      body();
      done->count_down();
      // libunwind cleans up after a thread so late that ThreadSanitizer has already let it go.
      if (std::getenv("CUDAGUARD_TEST_PRELOAD") != nullptr) pause();
    }).detach();
  }
  done->wait();
}

CUdeviceptr Allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, bytes));
  return address;
}

CUstream NewStream() {
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

CUresult Store(CUdeviceptr base, int64_t offset, CUstream stream) {
  static CUfunction kernel = Kernel("store");
  return Launch(kernel, base, offset, stream);
}

CUresult Load(CUdeviceptr base, int64_t offset, CUstream stream) {
  static CUfunction kernel = Kernel("load");
  return Launch(kernel, base, offset, stream);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2 && Scenarios().contains(argv[1]));
  CHECK(cuInit(0));
  UseDevice(0);
  Scenarios()[argv[1]]();
}
