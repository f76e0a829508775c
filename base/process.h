// Facts about this process, and ways to end it that bypass our own exit hooks.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace cudaguard {

// The status for a bad option or input file.
inline constexpr int kUsageStatus = 2;

// The rank that torchrun, MPI or Slurm gave this process.
std::optional<int> Rank();

bool IsBeingDebugged();

// The lower of `ulimit -v` and `ulimit -d`, in bytes; UINT64_MAX without either.
uint64_t AddressSpaceLimit();

// One of our own environment variables, or null. A process that was started with a clean
// environment has them from the preload, in a list of NAME=VALUE that ends with null.
const char* OwnVariable(const char* name);
void SetHiddenEnvironment(const char* const* entries);

// Flushes the program's stdout and ends the process; no exit handler runs.
[[noreturn]] void ExitNow(int status);

// Prints one line and ends the process with kUsageStatus.
[[noreturn]] void ExitWithUsageError(absl::string_view message);

}  // namespace cudaguard
