// The last stop of an exception, at the edge of our code.
#pragma once

#include <exception>

#include "base/coverage.h"

namespace cudaguard {

// Runs `body`. If that throws, as under a tight `ulimit`, counts a gap and returns false.
template <typename Body>
bool Survives(Body body) {
  // Made ahead, as there may be no memory for it later.
  static std::atomic<uint64_t>& failures = GapCounter(Gap::kOutOfHostMemory);
  try {
    body();
    return true;
  } catch (const std::exception&) {
    ++failures;
    return false;
  }
}

}  // namespace cudaguard
