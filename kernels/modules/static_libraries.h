#pragma once

#include "report/finding.h"

namespace cudaguard {

// Whether `stack` passes through the API of one of NVIDIA's libraries that is linked statically,
// so that no file name gives it away. It goes by symbols, which a stripped binary lacks.
bool PassesThroughStaticNvidiaLibrary(const Stack& stack);

}  // namespace cudaguard
