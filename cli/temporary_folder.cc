#include "cli/temporary_folder.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/input.h"
#include "report/output.h"

namespace cudaguard {

bool CanBePreloaded(const std::string& path) {
  return path.find_first_of(kPreloadSeparators) == path.npos;
}

TemporaryFolder::TemporaryFolder() {
  for (const char* parent :
       {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm", "."}) {
    if (parent == nullptr || *parent == '\0') continue;
    path_ = AbsolutePath(absl::StrCat(parent, "/cudaguard-XXXXXX"));
    if (CanBePreloaded(path_) && mkdtemp(path_.data()) != nullptr) return;
  }
  throw InputError("cannot make a temporary folder; set TMPDIR to a writable one");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace cudaguard
