// Runs a command under the preload and returns what its processes recorded.
#pragma once

#include <string>

#include "cli/child_process.h"
#include "cli/option_flags.h"
#include "report/records.h"

namespace cudaguard {

struct CheckedRun {
  ChildEnd end;
  MergedReport report;
  bool records_lost = false;  // As on a full disk; `report` may then lack findings.
};

// Adds the preload and `settings` to the environment in `child`, and waits for every process that
// uses CUDA. Throws InputError or CannotRun.
CheckedRun RunChecked(ChildSpec child, const Settings& settings);

// The libcudaguard.so that was installed with this program. Throws InputError if it is missing.
std::string LibraryPath();

}  // namespace cudaguard
