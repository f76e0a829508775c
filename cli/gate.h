// Whether a run passes.
#pragma once

#include "base/options.h"
#include "cli/command.h"
#include "report/records.h"

namespace cudaguard {

// By a finding, or by a process that died with work unchecked.
bool Fails(const MergedReport& report, const Options& options);

bool NothingWasChecked(const MergedReport& report);
Flag RequireCoverageFlag(bool& required);

}  // namespace cudaguard
