// Every access of a function, for the passes to choose from.
#pragma once

#include <vector>

#include "instrument/ptx/accesses.h"
#include "instrument/ptx/provenance.h"

namespace cudaguard::instrument {

struct TracedAccess {
  size_t statement = 0;  // Index into Function::body.
  Access access;
  Origin origin;
  bool known_aligned = false;
  bool known_in_bounds = false;
};

struct AccessList {
  std::vector<TracedAccess> known;  // In the order of the body.
  std::vector<size_t> unknown;      // Statements that touch memory in a way we cannot decode.
};

// The result points into the function's body.
AccessList ListAccesses(const Function& function, const Values& values, Provenance& provenance);

}  // namespace cudaguard::instrument
