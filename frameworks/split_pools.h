// The frameworks whose pools were turned off for pools=split. Thread-safe.
#pragma once

#include "stacks/stack_depot.h"

namespace cudaguard {

// `library` is part of the path of the module that now frees each array itself. Static storage.
void NoteSplitPool(const char* library);

// Whether a free at `stack` would have gone to a pool, so that the program expects no wait of it.
bool WouldHaveGoneToPool(StackId stack);

}  // namespace cudaguard
