// Turns short conditional blocks into predicated instructions, as ptxas would have done had they no
// checks. Their accesses can then share a check with those around them.
#pragma once

#include "instrument/ptx.h"

namespace cudaguard::instrument {

void PredicateShortBranches(Function& function);

}  // namespace cudaguard::instrument
