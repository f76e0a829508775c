#include "report/run_folder.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace cudaguard {

void LauncherLink::Open(const char* variable) {
  const char* folder = std::getenv(variable);
  if (folder == nullptr) return;
  intact_path_ = absl::StrCat(folder, kRunIntactFile);
  // On another machine the folder does not exist, and the process speaks for itself.
  if (records_.emplace().Open(absl::StrCat(folder, kRunRecordsFile)) != 0) records_.reset();
}

void LauncherLink::Write(absl::string_view line) {
  if (records_ && records_->Write(line) != 0) MarkRecordsLost();
}

void LauncherLink::MarkRecordsLost() {
  if (records_) unlink(intact_path_.c_str());
}

bool LauncherLink::IsIntact() const { return records_ && access(intact_path_.c_str(), F_OK) == 0; }

}  // namespace cudaguard
