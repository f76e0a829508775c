// How many registers a rewritten kernel may use and still launch as the original did.
#pragma once

#include <algorithm>
#include <cstdint>

namespace cudaguard::instrument {

// The value is how many warps that takes in each quarter of a multiprocessor.
enum class Keep : uint32_t {
  kBlockSize = 8,   // The largest block that the original could have.
  kOccupancy = 16,  // As many resident blocks, which a cooperative grid depends on.
};

// On every GPU since sm_70 a quarter has 512 registers a lane, handed out in eights.
constexpr uint32_t RegisterLimit(uint32_t original, Keep keep) {
  constexpr uint32_t kPerLane = 512, kUnit = 8, kMost = 255;
  const uint32_t taken = (std::clamp(original, 1u, kMost) + kUnit - 1) / kUnit * kUnit;
  const uint32_t warps = std::min(kPerLane / taken, static_cast<uint32_t>(keep));
  return std::min(kMost, kPerLane / warps / kUnit * kUnit);
}

// The most registers a thread can have with that many warps on a multiprocessor.
constexpr uint32_t RegistersForWarps(uint64_t warps) {
  return std::min<uint64_t>(255, 512 / std::clamp<uint64_t>((warps + 3) / 4, 1, 16) / 8 * 8);
}

}  // namespace cudaguard::instrument
