#include "cli/checked_run.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/console.h"
#include "cli/merger.h"
#include "cli/temporary_folder.h"
#include "report/identity.h"
#include "report/run_folder.h"

namespace cudaguard {
namespace {

namespace fs = std::filesystem;

constexpr char kLibraryName[] = "libcudaguard.so";

std::string PreloadList(const TemporaryFolder& folder) {
  fs::path library = LibraryPath();
  if (!CanBePreloaded(library)) {
    fs::create_directory_symlink(library.parent_path(), folder.path() + "/lib");
    library = fs::path(folder.path()) / "lib" / kLibraryName;
  }
  // Ours goes last, since a sanitizer's runtime insists on being first.
  std::vector<std::string> list =
      absl::StrSplit(absl::NullSafeStringView(std::getenv("LD_PRELOAD")),
                     absl::ByAnyChar(kPreloadSeparators), absl::SkipEmpty());
  std::erase_if(list, [](const std::string& path) { return BaseName(path) == kLibraryName; });
  list.push_back(library);
  return absl::StrJoin(list, ":");
}

// A child may run as another user, so all may write to its files. Only our descendants know its
// name, which no one else can list or guess.
std::string MakeRunFolder(const TemporaryFolder& parent) {
  std::random_device random;
  const std::string folder =
      absl::StrFormat("%s/%08x%08x%08x", parent.path(), random(), random(), random());
  fs::create_directory(folder);
  for (const char* name : {kRunRecordsFile, kRunIntactFile}) {
    WriteFile(folder + name, "");
    fs::permissions(folder + name, fs::perms{0622});
  }
  fs::resize_file(folder + kRunIntactFile, 1);
  for (const std::string& path : {folder, parent.path()}) fs::permissions(path, fs::perms{0711});
  return folder;
}

MergedReport ReadReport(const std::string& path) {
  Merger merger;
  merger.AddFile(path);
  return std::move(merger).Finish();
}

// The processes that use CUDA and have neither summed up nor died.
std::vector<pid_t> StillAtWork(const std::string& records) {
  std::vector<pid_t> pids;
  for (const StartRecord& start : ReadReport(records).unfinished) {
    // Only our own descendants: in another pid namespace or on another host, the id is a
    // stranger's.
    const std::string environment = absl::StrCat("/proc/", start.origin.pid, "/environ");
    try {
      if (ReadFile(environment, uint64_t{16} << 20).find(fs::path(records).parent_path()) !=
          std::string::npos) {
        pids.push_back(start.origin.pid);
      }
    } catch (const InputError&) {
      // It has died.
    }
  }
  return pids;
}

}  // namespace

CheckedRun RunChecked(ChildSpec child, const Settings& settings) {
  const TemporaryFolder folder;
  const std::string run_folder = MakeRunFolder(folder);
  const std::string records = run_folder + kRunRecordsFile, intact = run_folder + kRunIntactFile;
  child.environment["LD_PRELOAD"] = PreloadList(folder);
  child.environment[kOptionsVariable] = settings.ForChildren();
  child.environment[kRunFolderVariable] = run_folder;
  child.awaited = [&] { return fs::exists(records) ? StillAtWork(records) : std::vector<pid_t>(); };
  CheckedRun run{.end = RunChild(child)};
  run.records_lost = !IsMarkedIntact(intact) || !fs::exists(records);
  if (fs::exists(records)) run.report = ReadReport(records);
  return run;
}

std::string LibraryPath() {
  const fs::path library =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / kLibraryName;
  if (access(library.c_str(), R_OK) != 0) {
    throw InputError(absl::StrCat("cannot read ", library.string(),
                                  "; keep bin/ and lib/ of an installation together"));
  }
  return library;
}

}  // namespace cudaguard
