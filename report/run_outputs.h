// Everywhere that one process's records go: the text report, the JSON file, the trace and the
// launcher. Not thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/options.h"
#include "report/output.h"
#include "report/records.h"
#include "report/run_folder.h"

namespace cudaguard {

class RunOutputs {
 public:
  // Opens the text report. Throws InputError.
  explicit RunOutputs(const Options& options);

  // Opens the rest, so that a process which never uses CUDA writes no file. Throws InputError.
  void Write(const StartRecord& start);
  void Write(const FindingRecord& record);
  void Write(const SummaryRecord& summary);
  void WriteNote(absl::string_view text);

 private:
  void WriteJson(const std::string& line);

  const Options& options_;
  Output text_;
  std::optional<Output> json_;
  LauncherLink launcher_;
  LauncherLink test_runner_;
  uint64_t findings_ = 0;
  bool json_failed_ = false;
};

// Whether `path` holds %p or %r.
bool IsPerProcess(const Path& path);

// Throws the InputError that opening `path`, the value of `option`, would. Creates nothing.
void RequireWritable(const char* option, const Path& path);

}  // namespace cudaguard
