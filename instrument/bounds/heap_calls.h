// Has a function's calls of malloc and free keep the HeapMap up to date.
#pragma once

#include "instrument/bounds/check_plan.h"

namespace cudaguard::instrument {

// Returns whether there are any, which then need the Frame. Throws Unsupported for one that passes
// its values in a way that we do not know.
bool FollowHeapCalls(Function& function, ModuleContext& context);

}  // namespace cudaguard::instrument
