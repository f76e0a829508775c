// The device under test. It only allocates, copies and launches.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "base/driver/driver.h"

namespace cudaguard::selftest {

struct DriverError : std::runtime_error {
  DriverError(const char* call, CUresult error);
  CUresult result;
};

void Require(CUresult result, const char* call);
#define CUDAGUARD_REQUIRE(function, ...) \
  ::cudaguard::selftest::Require(CUDAGUARD_DRIVER(function)(__VA_ARGS__), #function)

// Loads and starts the driver. Throws InputError, also if there is no such device.
CUdevice OpenDevice(int ordinal);

// The kernels' log of wrong words.
struct Mismatches {
  uint64_t count = 0;
  uint64_t place = 0, expected = 0, found = 0;  // Of the first.
};

// The methods throw DriverError. What it holds is released when the process ends.
class Card {
 public:
  explicit Card(CUdevice device);

  int Attribute(CUdevice_attribute attribute) const;
  std::string Name() const;
  CUfunction Kernel(const char* name) const;

  template <typename... Arguments>
  void Launch(CUfunction kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
              Arguments... arguments) const {
    void* pointers[] = {&arguments...};
    LaunchWith(kernel, blocks, threads, shared_bytes, pointers);
  }

  CUdeviceptr log() const { return log_; }
  // Waits for the device, and clears the log.
  Mismatches TakeMismatches() const;

 private:
  static void LaunchWith(CUfunction kernel, unsigned blocks, unsigned threads,
                         unsigned shared_bytes, void** arguments);

  CUdevice device_;
  CUmodule module_ = nullptr;
  CUdeviceptr log_ = 0;
};

struct TestResult {
  std::string name;
  bool passed = true;
  std::string text;
};

}  // namespace cudaguard::selftest
