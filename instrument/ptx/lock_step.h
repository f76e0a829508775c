// Finds code that works only while the lanes of a warp stay together, as they did without checks.
#pragma once

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Lanes talk through volatile memory, or ask which of them are there.
bool MayRelyOnLockStep(const Module& module);

// A warp-wide instruction has a constant mask that leaves lanes out. If those run it too, that does
// no harm until ptxas can no longer prove the warp converged, and traps from then on.
bool HasPartialWarpMask(const Function& function, const NameMap<const Variable*>& variables);

}  // namespace cudaguard::instrument
