// The temporary folder through which every process under the launcher reports back to it.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "report/output.h"

namespace cudaguard {

inline constexpr char kRunFolderVariable[] = "CUDAGUARD_RUN_FOLDER";

// A second such folder, for a test runner that may itself run under the launcher.
inline constexpr char kWatchFolderVariable[] = "CUDAGUARD_WATCH_FOLDER";

// Each process appends its records here.
inline constexpr char kRunRecordsFile[] = "/records.jsonl";

// A process that could not append empties this file, which works on a full disk too.
inline constexpr char kRunIntactFile[] = "/intact";
bool IsMarkedIntact(const std::string& path);

// The writing end. It does nothing without a launcher on this machine. Not thread-safe.
class LauncherLink {
 public:
  void Open(const char* variable = kRunFolderVariable);
  void Write(absl::string_view line);
  void MarkRecordsLost();

  // Whether a launcher has every record so far.
  bool IsIntact() const;

 private:
  std::optional<Output> records_;
  std::string intact_path_;
};

}  // namespace cudaguard
