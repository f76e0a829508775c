// Runs a program of ours from inside the user's.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cudaguard {

// Waits for it, and returns its exit status; nullopt if it did not exit. It has no input or output,
// and is no child of this process, so the program meets neither a SIGCHLD nor a stranger in wait().
std::optional<int> RunHelper(const std::vector<std::string>& command,
                             const std::vector<std::string>& environment);

}  // namespace cudaguard
