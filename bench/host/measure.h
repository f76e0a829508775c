// Clocks, memory gauges and the output line that bench/run.py reads.
#pragma once

#include <cuda_runtime.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>

#include "examples/example.h"

// `result` must be the same under every tool.
inline void Print(const char* name, double value, const char* unit, double result = 0) {
  std::printf(R"({"name": "%s", "value": %.9g, "unit": "%s", "result": "%.9g"})", name, value, unit,
              result);
  std::puts("");
  std::fflush(stdout);
}

// The mean of `count` calls, with the GPU's part of the work done.
template <typename Step>
double SecondsEach(int count, Step step) {
  CHECK(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) step();
  CHECK(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

template <typename Step>
double WarmSecondsEach(int count, Step step) {
  SecondsEach(count / 10 + 1, step);
  return SecondsEach(count, step);
}

inline double HostBytes() {
  double pages = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}
