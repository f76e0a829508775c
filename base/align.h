#pragma once

#include <cstdint>

namespace cudaguard {

constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace cudaguard
