// Tensor maps that describe more memory than their allocation has. That is harmless until a box is
// copied from the excess, which is then the fault of the call that made the map. Thread-safe.
#pragma once

#include <cstdint>

#include "report/finding.h"

namespace cudaguard {

// Call when the host has made a map that spans `bytes`.
void NoteTensorMap(const char* api, uint64_t address, uint64_t bytes);

// Puts the stack of the call that overstated the tensor at `address`, if any, before the launch's.
void BlameTensorMap(uint64_t address, Finding& finding);

// Warns of the maps that no finding has been blamed on. Call at the end.
void ReportOverstatedMaps();

}  // namespace cudaguard
