// The sizes that a kernel is launched with.
#pragma once

#include <array>
#include <cstdint>

namespace cudaguard {

using Dim3 = std::array<uint32_t, 3>;

struct LaunchShape {
  Dim3 grid{};
  Dim3 block{};
  uint32_t shared_bytes = 0;  // The dynamic ones.
};

}  // namespace cudaguard
