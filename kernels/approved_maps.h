// Measures the tensor maps among a launch's parameters, so that its threads need not. Pure.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "instrument/device/sighting.h"

namespace cudaguard {

inline constexpr uint32_t kMapAlignment = 64;
using MapWords = std::array<uint32_t, kMapAlignment / sizeof(uint32_t)>;  // The rest is unused.

struct MapMeasures {
  uint8_t kind = 0;
  uint64_t tensor_bytes = 0, box_bytes = 0;
};

// Nullopt if the words are no map, or one that we cannot measure.
std::optional<MapMeasures> MeasureMap(const MapWords& words);

// Any pointer may seem to start a map, so one that does not fit is only left to the kernel.
struct MapAtLaunch {
  uint32_t offset = 0;  // In the parameters.
  MapMeasures measures;
  bool fits = false;  // In a live allocation.
};

// The longest run of fitting maps of that kind. `maps` are in order.
instrument::ApprovedMaps ApproveMaps(std::span<const MapAtLaunch> maps, uint8_t kind,
                                     uint32_t shared_bytes);

}  // namespace cudaguard
