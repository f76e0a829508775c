// Turns the launches that may have done something into the blame of a finding.
#pragma once

#include <cuda.h>

#include "report/finding.h"
#include "timeline/timeline.h"

namespace cudaguard {

// The likeliest candidate, or null if there is none.
const Suspect* PrimeSuspect(const Suspects& suspects);

// Fills in the stack, api, kernel, arguments, launches and blame. Returns the culprit as the
// subject of a sentence: "kernel fill", "cublasSgemm" or "one of 2 launches".
std::string AssignBlame(const Suspects& suspects, Finding& finding);

// Makes `finding`, which names the launch of `culprit`, one of a failed assertion.
void DescribeAssert(const std::string& culprit, Finding& finding);

// `noticed_by` is the call that returned `error`, which is never the one to blame.
Finding DescribeFault(const Suspects& suspects, CUresult error, const char* noticed_by);

}  // namespace cudaguard
