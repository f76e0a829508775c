// Reads, from the runs with padding, which allocation a faulting kernel overruns and how far.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/triage/evidence.h"

namespace cudaguard::triage {

struct Overrun {
  bool before_start = false;
  uint64_t more_than = 0, at_most = 0;  // Bytes outside the allocation.
  uint64_t pad = 0;                     // The least that was seen to be enough.
  // It is one of these, which share a call stack. Empty if padding no single one was enough.
  std::vector<AllocationInfo> allocations;
  std::string operand;  // Its name in the library call, if there is one.
};

// Nullopt unless padding made the fault go away.
std::optional<Overrun> FindOverrun(const std::vector<Experiment>& experiments);

// Such as "between 513 and 1024 bytes past the end of the 64-byte allocation made at app.cu:7".
std::string Describe(const Overrun& overrun);

}  // namespace cudaguard::triage
