// Copies of our own between host and device, on a private non-blocking stream per context. They
// wait for none of the program's work, and are legal while it captures a graph. Thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>

namespace cudaguard {

// `rows` runs of `bytes` bytes, `pitch` apart on the device and back to back on the host.
struct Transfer {
  uint64_t device_address = 0;
  void* host = nullptr;
  uint64_t bytes = 0;
  uint64_t rows = 1;
  uint64_t pitch = 0;
};

// Both return when all transfers are complete.
CUresult Upload(CUcontext context, std::span<const Transfer> transfers);
CUresult Download(CUcontext context, std::span<const Transfer> transfers);

}  // namespace cudaguard
