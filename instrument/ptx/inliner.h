// Under -G even atomicAdd and __ldg are calls. Inlined, their accesses get the caller's line, and
// the bounds of the caller's pointer.
#pragma once

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Inlines the functions that are a few instructions without branches, on whole-register arguments.
void InlineSmallFunctions(Module& module);

}  // namespace cudaguard::instrument
