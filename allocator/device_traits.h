// What the allocator needs to know about a device.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace cudaguard {

struct DeviceTraits {
  uint64_t total_bytes = 0;
  uint64_t native_alignment = 0;  // Of cudaMalloc, and of a pitch.
  uint64_t granule = 0;           // The unit of mapping; 0 if the device cannot map.
  CUmemAllocationProp properties{};
};

// Asks the driver once per device. Thread-safe.
const DeviceTraits& TraitsOf(CUdevice device);

}  // namespace cudaguard
