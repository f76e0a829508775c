// The shapes of the latest checked launches, which kernels do not report back. Lock-free.
#pragma once

#include <optional>

#include "base/sequence.h"
#include "report/finding.h"

namespace cudaguard {

struct LaunchShape {
  Dim3 grid{};
  Dim3 block{};
  uint32_t thread = 0;  // The host's.
};

void NoteLaunch(Sequence sequence, const LaunchShape& shape);

// Nullopt once a later launch has taken its place.
std::optional<LaunchShape> RecallLaunch(Sequence sequence);

}  // namespace cudaguard
