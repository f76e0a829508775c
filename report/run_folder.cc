#include "report/run_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/process.h"

namespace cudaguard {

void LauncherLink::Open(const char* variable) {
  const char* folder = OwnVariable(variable);
  if (folder == nullptr) return;
  intact_path_ = absl::StrCat(folder, kRunIntactFile);
  // On another machine the folder does not exist, and the process speaks for itself.
  if (records_.emplace().Open(absl::StrCat(folder, kRunRecordsFile)) != 0) records_.reset();
}

void LauncherLink::Write(absl::string_view line) {
  if (records_ && records_->Write(line) != 0) MarkRecordsLost();
}

void LauncherLink::MarkRecordsLost() {
  if (records_) std::ignore = truncate(intact_path_.c_str(), 0);
}

bool LauncherLink::IsIntact() const { return records_ && IsMarkedIntact(intact_path_); }

bool IsMarkedIntact(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_size != 0;
}

}  // namespace cudaguard
