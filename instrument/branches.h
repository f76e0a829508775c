// Makes basic blocks as long as ptxas would have, since accesses share a check only within one.
#pragma once

#include "instrument/ptx.h"

namespace cudaguard::instrument {

// Removes jumps to the next statement, and labels that only debug information needed.
void DropNeedlessLabels(Function& function);

// Turns short conditional blocks that access memory into predicated instructions.
void PredicateShortBranches(Function& function);

}  // namespace cudaguard::instrument
