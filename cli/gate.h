// Whether a run passes.
#pragma once

#include "base/options.h"
#include "cli/command.h"
#include "report/records.h"

namespace cudaguard {

// By a finding, or by a process that died with work unchecked.
bool Fails(const MergedReport& report, const Options& options);

// No process used CUDA, or not even guards watched the kernels that ran.
bool NothingWasChecked(const MergedReport& report);

// Kernels ran, and none had its accesses or its cuBLAS operands checked. Guards alone let most
// bad reads pass.
bool NoKernelWasChecked(const MergedReport& report);

inline constexpr char kNoKernelWasChecked[] =
    "kernels ran, and none had its accesses checked; only guards and canaries watched them";
Flag RequireCoverageFlag(bool& required);

}  // namespace cudaguard
