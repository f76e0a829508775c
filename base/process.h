// Facts about this process, and ways to end it that bypass our own exit hooks.
#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace cudaguard {

// The status for a bad option or input file.
inline constexpr int kUsageStatus = 2;

// The rank that torchrun, MPI or Slurm gave this process.
std::optional<int> Rank();

bool IsBeingDebugged();

// Flushes the program's stdout and ends the process; no exit handler runs.
[[noreturn]] void ExitNow(int status);

// Prints one line and ends the process with kUsageStatus.
[[noreturn]] void ExitWithUsageError(absl::string_view message);

}  // namespace cudaguard
