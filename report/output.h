// Writing from inside someone else's process. No write raises a signal in it, changes its errno,
// or lands in a descriptor that it has closed and reused.
#pragma once

#include <sys/stat.h>

#include <string>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Says what descriptor 2 was before `main`, or with null that it was closed. Without this call,
// whatever it is at our first write counts as stderr.
void SetInitialStderr(const struct stat* status);

// Returns 0 or an errno value.
int WriteAll(int descriptor, absl::string_view text);

// Stderr, or a file to append to. Not thread-safe.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  // Leaves stderr for `path`, which is created if need be. Returns 0 or an errno value.
  int Open(const std::string& path);

  // Appends `text` with one system call, so that processes can share a file. Returns 0 or an
  // errno value.
  int Write(absl::string_view text);

  // What the file cannot take goes to stderr.
  void WriteOrFallBack(absl::string_view text);

  bool IsTerminal();
  const std::string& path() const { return path_; }

 private:
  int Descriptor();

  std::string path_;  // Absolute; empty for stderr.
  int descriptor_ = -1;
  struct stat opened_ = {};
};

// `path` as seen from the current folder.
std::string AbsolutePath(const std::string& path);

}  // namespace cudaguard
