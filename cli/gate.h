// Whether a run passes, and what is wrong with it beyond its findings.
#pragma once

#include <string>
#include <vector>

#include "base/options.h"
#include "cli/command.h"
#include "report/records.h"

namespace cudaguard {

// By a finding, or by a process that died with work unchecked.
bool Fails(const MergedReport& report, const Options& options);

bool NothingWasChecked(const MergedReport& report);
Flag RequireCoverageFlag(bool& required);

// Such as "process 4127 (rank 3 on node7)".
std::string DescribeProcess(const Origin& origin);
std::string DescribeUnfinished(const StartRecord& start);

// Such as "3 times in 2 processes: ranks 0, 1".
std::string DescribeOccurrences(const FindingRecord& record);

// The input's faults and the unfinished processes, and last the summary.
std::string RenderClosing(const MergedReport& report, bool color);

}  // namespace cudaguard
