// Words the races between streams. Slow, as it symbolises stacks.
#pragma once

#include "calls/races/use_history.h"
#include "calls/races/witness.h"

namespace cudaguard {

void ReportStreamRace(const PastUse& earlier, const PastUse& later, const Witness& witness);

// `later` is a use of the pool block that took the place of `earlier`'s.
void ReportEarlyReuse(const PastUse& earlier, const PastUse& later);

// A finding with the stack, call, kernel and allocation of `use`.
Finding DescribeUse(const PastUse& use, Witness::Side side);

// Such as "kernel scale" or "cudaMemcpyAsync".
std::string SubjectOf(const PastUse& use, const Finding& described);

}  // namespace cudaguard
