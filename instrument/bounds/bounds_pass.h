// The pass that tests each access of a module against its bounds.
#pragma once

#include "instrument/ptx/ptx.h"
#include "instrument/rewriter.h"

namespace cudaguard::instrument {

// Adds the kernels, sites and globals to `result`. A kernel that cannot be checked stays as it is.
// Throws Unsupported if that goes for the whole module.
Module AddBoundsChecks(Module module, const RewriteOptions& options, RewrittenModule& result);

}  // namespace cudaguard::instrument
