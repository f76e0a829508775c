// Chooses the launches, and the blocks in them, that are checked for races and unwritten memory.
#pragma once

#include <bit>
#include <cstdint>

#include "base/launch_shape.h"
#include "base/options.h"
#include "instrument/device/abi.h"
#include "instrument/device/kernel_layout.h"
#include "timeline/work.h"

namespace cudaguard {

// How many launches like this one there have been, itself included. Takes no lock.
uint64_t CountLikeLaunches(const Work& launch);

// Under `sampled`, launches 1, 2, 4 and 8 are, and then 64, 512 and so on: a sample costs a short
// kernel as much as several launches.
constexpr bool IsSampled(Sampling setting, uint64_t count) {
  const bool is_due = std::has_single_bit(count) && (count < 8 || std::countr_zero(count) % 3 == 0);
  return setting == Sampling::kAll || (setting == Sampling::kSampled && is_due);
}

// For launch `count` of a kernel.
instrument::Sample ChooseSample(const instrument::KernelLayout& kernel, const LaunchShape& shape,
                                uint64_t count);

}  // namespace cudaguard
