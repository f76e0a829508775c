// `cudaguard selftest`
#pragma once

#include "cli/command.h"

namespace cudaguard {

// Its exit status when the card fails. It is 2 when the test cannot run.
inline constexpr int kSelftestFailed = 1;

// --device=N
Flag DeviceFlag(int& ordinal);

}  // namespace cudaguard
