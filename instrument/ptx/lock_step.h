// Finds code that works only while the lanes of a warp stay together, as they did without checks.
#pragma once

#include <optional>

#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

// That mask is then its last operand.
bool TakesWarpMask(const Statement& statement);

std::optional<uint32_t> ConstantWarpMask(const Statement& statement, const Values& values);

// Set for a constant mask that is not full. If the lanes that it leaves out run the instruction
// too, that does no harm until ptxas can no longer prove the warp converged, and traps from then
// on. So a checked kernel adds those lanes to it.
std::optional<uint32_t> PartialWarpMask(const Statement& statement, const Values& values);

// Whether it is a block's barrier that the lanes of a warp may reach apart, as cooperative groups'
// is. Where a call had split a warp, such a barrier was seen to let threads through early on an
// H200, unless a warp barrier went with it.
bool IsUnalignedBarrier(const Statement& statement);

// Lanes talk through volatile memory, or ask which of them are there.
bool MayRelyOnLockStep(const Module& module);

// Throws Unsupported if the function could behave otherwise once ptxas compiles it with checks.
void RequireStableWarps(const Function& function, const Symbols& symbols, const Module& module);

}  // namespace cudaguard::instrument
