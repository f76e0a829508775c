// Hands out the driver hooks listed in driver_hooks.inc.
#pragma once

#include "absl/strings/string_view.h"

namespace cudaguard {

// The hook for the driver's exported function `name`, or null if it has none.
void* WrapDriver(absl::string_view name, void* real);

}  // namespace cudaguard
