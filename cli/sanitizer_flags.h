// Standing in for compute-sanitizer and cuda-memcheck: their flags, and the lines that CTest and
// scripts look for in their output.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/option_flags.h"
#include "report/records.h"

namespace cudaguard {

// Each sets `used`. Both arguments must outlive the flags.
std::vector<Flag> SanitizerFlags(Settings& settings, bool& used, bool& requires_cuda);

// A "=========" line for each defect that fails the run, and "ERROR SUMMARY". `other_defect`, if
// not empty, counts as one more.
std::string RenderSanitizerSummary(const MergedReport& report, const Options& options,
                                   absl::string_view other_defect);

}  // namespace cudaguard
