// Runs a command as if we were not in between, and waits for it and its descendants.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/input.h"

namespace cudaguard {

struct ChildSpec {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // On top of ours.
  // If set, stdout and stderr go to this file, stdin is empty, and the command gets a process group
  // of its own, which ends with it. Otherwise it shares all of these with us.
  std::string output_path;
  int input = -1;  // With `output_path`, a descriptor to be its stdin after all.
  std::optional<std::chrono::milliseconds> time_limit;  // Then it is killed.
  // Descendants that outlive the command get a moment to end. After that, we wait only while this
  // returns some of their ids.
  std::function<std::vector<pid_t>()> awaited;
};

struct ChildEnd {
  int status = 0;  // As a shell shows it: 128 + `signal` after a signal.
  int signal = 0;
  bool timed_out = false;
  bool interrupted = false;   // We were asked to end, and passed that on.
  bool left_running = false;  // Some descendant is still alive.
};

// The command could not be started. `status` is the shell's for that: 126 or 127.
struct CannotRun : InputError {
  CannotRun(const std::string& program, int error);
  int status;
};

// Passes on the signals that we receive meanwhile. Throws CannotRun.
ChildEnd RunChild(const ChildSpec& spec);

// Ends this process by `signal`, so that our parent sees what it would have seen without us.
void DieBySignal(int signal);

}  // namespace cudaguard
