#include "cli/triage/runner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "cli/console.h"
#include "cli/selftest/selftest_command.h"
#include "report/suppressions.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

using Clock = std::chrono::steady_clock;

void StopIfInterrupted(const ChildEnd& end) {
  if (end.interrupted) throw InputError("triage was interrupted, so there is no verdict");
}

std::vector<std::string> LastLines(const std::string& path) {
  constexpr off_t kMostBytes = 2048;
  constexpr size_t kMostLines = 10;
  std::string text(kMostBytes, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const off_t start = std::max<off_t>(lseek(file, 0, SEEK_END) - kMostBytes, 0);
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), start), 0));
  close(file);
  std::vector<std::string> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  lines.erase(lines.begin(), lines.end() - std::min(lines.size(), kMostLines));
  return lines;
}

Rule PadRule(const Trial& trial) {
  const Frame& place = trial.padded_at;
  if (place.module.empty())
    return {{{"file", place.file}, {"line", std::to_string(place.line)}}, trial.pad};
  return {{{"module", place.module}, {"offset", absl::StrFormat("%#x", place.offset)}}, trial.pad};
}

}  // namespace

Runner::Runner(Arguments command, Settings settings, Seconds time_limit)
    : command_(std::move(command)),
      settings_(std::move(settings)),
      longest_run_(time_limit.count / 3),
      left_(time_limit.count) {
  for (const char* output : {"json", "trace"}) settings_.Set(output, "");
  settings_.Set("log", "/dev/null");
  settings_.Set("exitcode", "0");
  settings_.Set("halt_on_error", "0");
  settings_.Set("leaks", "0");
  // A file can be given to each run afresh. Without one, a blank line shows whether a run reads.
  struct stat status = {};
  has_input_ = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  const std::string blank = folder_.path() + "/input";
  WriteFile(blank, "\n");
  input_ = has_input_ ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                      : open(blank.c_str(), O_RDONLY | O_CLOEXEC);
  input_start_ = lseek(input_, 0, SEEK_CUR);
}

Runner::~Runner() { close(input_); }

std::string Runner::OutputPath(int run) const {
  return absl::StrFormat("%s/output%d", folder_.path(), run);
}

Settings Runner::SettingsFor(const Trial& trial) const {
  Settings settings = settings_;
  for (const auto& [key, value] : trial.settings) settings.Set(key, value);
  if (trial.padded.empty()) {
    if (trial.pad != 0) settings.Set("pad", std::to_string(trial.pad));
    return settings;
  }
  std::string rules = FormatRule(PadRule(trial)) + "\n";
  if (const Path& own = settings.options().suppressions; !own.pattern.empty()) {
    rules += ReadTextFile(ExpandPath(own), kLargestRuleFile);
  }
  const std::string path = folder_.path() + "/rules";
  WriteFile(path, rules);
  settings.Set("suppressions", LiteralPattern(path));
  return settings;
}

Experiment Runner::Run(const Trial& trial) {
  Experiment experiment{.trial = trial, .end = Experiment::End::kSkipped};
  const Duration limit = std::min(longest_run_, left_);
  if (left_ <= first_run_) return experiment;
  PrintNote("triage", absl::StrFormat("run %d: %s", ++runs_, trial.Label()));
  lseek(input_, input_start_, SEEK_SET);
  const ChildSpec child{.command = command_,
                        .output_path = OutputPath(std::min(runs_, 2)),
                        .input = input_,
                        .time_limit = std::chrono::ceil<std::chrono::milliseconds>(limit)};
  const Clock::time_point start = Clock::now();
  CheckedRun run = trial.purpose == Purpose::kNative ? CheckedRun{RunChild(child)}
                                                     : RunChecked(child, SettingsFor(trial));
  const Duration taken = Clock::now() - start;
  StopIfInterrupted(run.end);
  if (run.records_lost)
    throw InputError("a run's records were lost; the temporary folder may be full");
  left_ -= taken;
  if (runs_ == 1) first_run_ = taken;
  experiment.end = run.end.timed_out ? Experiment::End::kTimedOut : Experiment::End::kFinished;
  experiment.status = run.end.status;
  if (const auto lines = LastLines(child.output_path); experiment.status != 0 && !lines.empty())
    experiment.last_words = lines.back();
  if (runs_ > 1) unlink(child.output_path.c_str());
  experiment.seconds = taken.count();
  experiment.lacked_input = !has_input_ && lseek(input_, 0, SEEK_CUR) != input_start_;
  experiment.report = std::move(run.report);
  return experiment;
}

Selftest Runner::RunSelftest(int device, Health& health) {
  // Only a part of the memory, since others may be using the card.
  PrintNote("triage", "testing the card");
  const ChildEnd end = RunChild({.command = {"/proc/self/exe", "selftest", "--memory=4G",
                                             absl::StrFormat("--device=%d", device)},
                                 .output_path = OutputPath(0),
                                 .time_limit = std::chrono::minutes(1)});
  StopIfInterrupted(end);
  const bool ran = end.status == 0 || end.status == kSelftestFailed;
  for (const std::string& line : LastLines(OutputPath(0))) {
    if (!ran || absl::StartsWith(line, "testing") || absl::StartsWith(line, "FAILED")) {
      health.facts.push_back("self-test: " + line);
    }
  }
  if (!ran) return Selftest::kUnavailable;
  return end.status == 0 ? Selftest::kPassed : Selftest::kFailed;
}

std::string Runner::FirstOutput() const {
  std::string text;
  for (const std::string& line : LastLines(OutputPath(1))) text += "  | " + Printable(line) + "\n";
  return text;
}

}  // namespace cudaguard::triage
