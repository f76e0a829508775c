#pragma once

#include <cuda.h>

namespace cudaguard {

// With leaks=1, reports by stack what the program still holds in `context`, or anywhere if that is
// null.
void ReportLeaks(CUcontext context);

}  // namespace cudaguard
