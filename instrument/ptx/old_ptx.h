#pragma once

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Raises the version and target to what the slow path needs, keeping the module's meaning.
// Throws Unsupported.
Module Modernised(Module module);

}  // namespace cudaguard::instrument
