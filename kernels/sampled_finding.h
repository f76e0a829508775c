// Turns a sampled block's record of a race, a misused barrier or unwritten shared memory into a
// finding.
#pragma once

#include "instrument/device/abi.h"
#include "kernels/kernel_finding.h"

namespace cudaguard {

constexpr bool IsFromObserver(instrument::Verdict verdict) {
  return verdict >= instrument::Verdict::kRace && verdict <= instrument::Verdict::kUnwrittenShared;
}

// Does nothing where the record shows no bug after all.
void ReportObserved(const FailedAccess& access, uint64_t count);

}  // namespace cudaguard
