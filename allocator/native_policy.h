// When allocations must come from the driver, as the counter of that reason.
#pragma once

#include <atomic>
#include <cstdint>

#include "allocator/device_traits.h"

namespace cudaguard {

// Null if guarded memory can serve.
std::atomic<uint64_t>* WhyNative(const DeviceTraits& traits);

std::atomic<uint64_t>& MemoryPressureGap();

}  // namespace cudaguard
