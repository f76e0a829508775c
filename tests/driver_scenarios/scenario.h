// Small driver-API programs for the stand-in driver, chosen by name on the command line.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// SCENARIO(Name) { ... } runs with a context current. A comment such as `// Name` or
// `// Name free` marks a line that the tests expect in a report.
#define SCENARIO(name)                                      \
  static void name();                                       \
  static const bool k##name##Known = Register(#name, name); \
  static void name()

#define EXPECT(condition)                                             \
  do {                                                                \
    if (!(condition)) {                                               \
      std::printf("%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
      std::exit(1);                                                   \
    }                                                                 \
  } while (false)
#define CHECK(call) EXPECT((call) == CUDA_SUCCESS)

bool Register(const char* name, void (*body)());

void UseDevice(int device);
// Runs `body` in `count` threads at once, each on device 0.
void InThreads(int count, void (*body)());
CUdeviceptr Allocate(size_t bytes);
CUstream NewStream();
// But for the guard budget, which the program is never offered.
inline bool IsAllFree(size_t free, size_t total) {
  return free == total || free == total - std::min<size_t>(256 << 20, total / 50);
}
// Launch kernels that touch one byte.
CUresult Store(CUdeviceptr base, int64_t offset, CUstream stream = nullptr);
CUresult Load(CUdeviceptr base, int64_t offset, CUstream stream = nullptr);
