// Finds code that works only while the lanes of a warp stay together, as they did without checks.
#pragma once

#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

// Lanes talk through volatile memory, or ask which of them are there.
bool MayRelyOnLockStep(const Module& module);

// Throws Unsupported if the function could behave otherwise once ptxas compiles it with checks.
void RequireStableWarps(const Function& function, const Symbols& symbols, const Module& module);

}  // namespace cudaguard::instrument
