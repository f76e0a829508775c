// Chooses the launches, and the blocks in them, that are checked for races and unwritten memory.
#pragma once

#include <cstdint>

#include "base/launch_shape.h"
#include "base/options.h"
#include "instrument/device/abi.h"
#include "instrument/device/kernel_layout.h"
#include "timeline/work.h"

namespace cudaguard {

// How many launches like this one there have been, itself included. Takes no lock.
uint64_t CountLikeLaunches(const Work& launch);

// Under `sampled`, launches 1, 2, 4, 8 and so on are.
constexpr bool IsSampled(Sampling setting, uint64_t count) {
  return setting == Sampling::kAll || (setting == Sampling::kSampled && (count & (count - 1)) == 0);
}

// For launch `count` of a kernel.
instrument::Sample ChooseSample(const instrument::KernelLayout& kernel, const LaunchShape& shape,
                                uint64_t count);

}  // namespace cudaguard
