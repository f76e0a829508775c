// Makes basic blocks as long as ptxas would have, since accesses share a check only within one.
#pragma once

#include <cstddef>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Removes jumps to the next statement, and labels that only debug information needed.
void DropNeedlessLabels(Function& function);

// The index of the label that `body[branch]` skips to, if all before it can be predicated; else 0.
size_t EndOfShortBranch(const std::vector<Statement>& body, size_t branch);

// Turns short conditional blocks that access memory into predicated instructions.
void PredicateShortBranches(Function& function);

}  // namespace cudaguard::instrument
