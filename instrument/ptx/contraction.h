// Keeps floating-point results bit-identical.
//
// ptxas fuses a mul into the adds that use it, with one rounding less, if neither names a rounding
// mode and they share a basic block or one factor is a constant. Checks split blocks and move
// loads, so this makes the choice that the original would have got independent of both.
#pragma once

#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

void PinContractions(Function& function, const Symbols& symbols, Module& module);

}  // namespace cudaguard::instrument
