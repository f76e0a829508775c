// Runs the program once for each trial, within one budget of time, and shows the progress.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>

#include "cli/checked_run.h"
#include "cli/temporary_folder.h"
#include "cli/triage/evidence.h"

namespace cudaguard::triage {

class Runner {
 public:
  // No run may take more than a third of `time_limit`.
  Runner(Arguments command, Settings settings, Seconds time_limit);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // Both throw InputError, also when the user interrupts.
  Experiment Run(const Trial& trial);
  Selftest RunSelftest(int device, Health& health);

  // The last lines that the first run printed, indented.
  std::string FirstOutput() const;

 private:
  using Duration = std::chrono::duration<double>;

  Settings SettingsFor(const Trial& trial) const;
  std::string OutputPath(int run) const;

  Arguments command_;
  Settings settings_;
  Duration longest_run_, left_, first_run_{0};
  TemporaryFolder folder_;
  int runs_ = 0;
  int input_ = -1;
  off_t input_start_ = 0;
  bool has_input_ = false;
};

}  // namespace cudaguard::triage
