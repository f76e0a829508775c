#include "report/run_outputs.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/input.h"
#include "base/process.h"
#include "report/json_records.h"
#include "report/text.h"
#include "report/trace.h"

namespace cudaguard {
namespace {

void RequireOpened(int error, const char* option, const Path& path) {
  if (error == 0 || error == ENOSPC || error == EDQUOT) return;  // A full disk ends no run.
  throw InputError(
      absl::StrCat("cannot write ", option, "=", ExpandPath(path), ": ", std::strerror(error)));
}

}  // namespace

RunOutputs::RunOutputs(const Options& options) : options_(options) {
  if (!options.log.pattern.empty())
    RequireOpened(text_.Open(ExpandPath(options.log)), "log", options.log);
}

void RunOutputs::Write(const StartRecord& start) {
  if (const Path& path = options_.json; !path.pattern.empty()) {
    RequireOpened(json_.emplace().Open(ExpandPath(path)), "json", path);
  }
  if (const Path& path = options_.trace; !path.pattern.empty()) {
    RequireOpened(StartTrace(ExpandPath(path), absl::StrJoin(start.command, " ")), "trace", path);
  }
  launcher_.Open();
  test_runner_.Open(kWatchFolderVariable);
  WriteJson(ToJsonLine(start));
}

void RunOutputs::Write(const FindingRecord& record) {
  WriteJson(ToJsonLine(record));
  TraceFinding(record.finding);
  // The test runner shows it with the test that caused it.
  if (test_runner_.IsIntact() && options_.log.pattern.empty() && !options_.halt_on_error &&
      access(absl::StrCat(OwnVariable(kWatchFolderVariable), "/in-test").c_str(), F_OK) == 0)
    return;
  const uint64_t limit = options_.print_limit.value;
  if (++findings_ <= limit || limit == 0) {
    text_.WriteOrFallBack(RenderFinding(
        record.finding, WantsColor(options_.color, text_.IsTerminal()), options_.stacks));
  } else if (findings_ == limit + 1) {
    WriteNote(
        absl::StrCat("further findings are counted but not printed, as print_limit is ", limit));
  }
}

void RunOutputs::Write(const SummaryRecord& summary) {
  WriteJson(ToJsonLine(summary));
  FlushTrace();
  if (launcher_.IsIntact() && !IsPerProcess(options_.log)) return;  // The launcher sums up.
  text_.WriteOrFallBack(RenderSummary(summary, SiteList::kRepeated, "",
                                      WantsColor(options_.color, text_.IsTerminal())));
}

void RunOutputs::WriteNote(absl::string_view text) { text_.WriteOrFallBack(RenderNote("", text)); }

void RunOutputs::WriteJson(const std::string& line) {
  launcher_.Write(line);
  test_runner_.Write(line);
  if (const int error = json_ ? json_->Write(line) : 0; error != 0 && !json_failed_) {
    json_failed_ = true;
    WriteNote(absl::StrCat("records are missing from ", json_->path(), ": ", std::strerror(error)));
  }
}

bool IsPerProcess(const Path& path) {
  return absl::StrContains(absl::StrReplaceAll(path.pattern, {{"%%", ""}}), '%');
}

void RequireWritable(const char* option, const Path& path) {
  const Path folder{path.pattern.substr(0, path.pattern.rfind('/') + 1)};
  if (path.pattern.empty() || IsPerProcess(folder)) return;
  const std::string file = ExpandPath(path);
  if (access((file + "/").c_str(), F_OK) == 0) RequireOpened(EISDIR, option, path);
  const std::string target = access(file.c_str(), F_OK) == 0 ? file : ExpandPath(folder) + ".";
  RequireOpened(access(target.c_str(), W_OK) == 0 ? 0 : errno, option, path);
}

}  // namespace cudaguard
