// A library's function may end by jumping to another, and is then on no stack. The caller's code
// still tells which one it called.
#pragma once

#include <string>

#include "base/frame.h"

namespace cudaguard {

// The imported function that `caller` is calling; empty if the call is of another kind.
std::string ImportedCallAt(const Frame& caller);

}  // namespace cudaguard
