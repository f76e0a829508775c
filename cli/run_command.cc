// `cudaguard [options] -- COMMAND`
#include <cstring>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"
#include "cli/checked_run.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/formats/common.h"
#include "cli/gate.h"
#include "cli/program_file.h"
#include "cli/rule_proposals.h"
#include "cli/sanitizer_flags.h"
#include "report/json_records.h"
#include "report/known_findings.h"
#include "report/output.h"
#include "report/run_folder.h"
#include "report/run_outputs.h"
#include "report/text.h"

namespace cudaguard {
namespace {

struct RunRequest {
  Settings settings;
  std::optional<std::string> rules_path;
  bool require_coverage = false;
  bool as_sanitizer = false;
  bool requires_cuda = false;

  bool NeedsCuda() const { return require_coverage || requires_cuda; }
};

// Fails before the program starts, rather than hours later or in a child whose status is lost.
void CheckFiles(Options options) {
  for (Path* input : {&options.suppressions, &options.baseline}) {
    if (IsPerProcess(*input)) *input = {};
    if (std::error_code ignored; std::filesystem::is_fifo(ExpandPath(*input), ignored)) {
      throw InputError(absl::StrCat(
          input->pattern, " is a pipe, but each process must read it; save it to a file"));
    }
  }
  [[maybe_unused]] const KnownFindings known(options);
  RequireWritable("log", options.log);
  RequireWritable("json", options.json);
  RequireWritable("trace", options.trace);
}

std::string WhyNothingWasChecked(const CheckedRun& run, const std::string& program) {
  if (run.report.processes > 0) return "every launch went unchecked";
  const std::optional<ProgramFile> file = InspectProgram(program);
  const std::string obstacle = file ? PreloadObstacle(*file) : "";
  return obstacle.empty() ? "no process on this machine used CUDA with the preload in place; "
                            "`cudaguard doctor` may say why"
                          : obstacle;
}

// What fails the run though no process shows it, if anything.
absl::string_view BlindSpot(const CheckedRun& run, const RunRequest& request) {
  if (run.records_lost) return "records were lost";
  if (request.NeedsCuda() && NothingWasChecked(run.report)) return "nothing was checked";
  return request.require_coverage && NoKernelWasChecked(run.report) ? "no kernel was checked" : "";
}

std::string RenderEnding(const CheckedRun& run, const RunRequest& request,
                         const std::string& program, bool color) {
  std::string text;
  if (run.end.signal != 0)
    text += RenderNote("", absl::StrCat("the command ended by signal ", run.end.signal, " (",
                                        strsignal(run.end.signal), ")"));
  if (run.end.left_running)
    text += RenderNote("note",
                       "some of the command's processes are still running; what they do from now "
                       "on is not counted");
  if (run.records_lost) {
    text += RenderNote("error",
                       "records were lost, so the run cannot be called clean; the temporary folder "
                       "may be full or removed");
  } else if (NothingWasChecked(run.report)) {
    text += RenderNote(request.NeedsCuda() ? "error" : "warning",
                       "nothing was checked: " + WhyNothingWasChecked(run, program));
  } else if (request.require_coverage && NoKernelWasChecked(run.report)) {
    text += RenderNote("error", kNoKernelWasChecked);
  }
  if (run.report.processes > 0) text += RenderClosing(run.report, color);
  if (request.as_sanitizer)
    text += RenderSanitizerSummary(run.report, request.settings.options(), BlindSpot(run, request));
  return text;
}

// We may be under another launcher, as a test is under `cudaguard -- ctest`.
void TellOuterLauncher(const CheckedRun& run) {
  LauncherLink outer;
  outer.Open();
  outer.Write(ToJsonLine(run.report));
  if (run.records_lost) outer.MarkRecordsLost();
}

int Run(RunRequest& request, const Arguments& command) {
  if (command.empty())
    throw InputError("no command to run; try `cudaguard -- ./app` or `cudaguard --help`");
  request.settings.InheritEnvironment();
  const Options& options = request.settings.options();
  CheckFiles(options);
  if (request.rules_path) CheckRulesFile(*request.rules_path);
  const CheckedRun run = RunChecked({.command = command}, request.settings);
  TellOuterLauncher(run);

  Output text;
  if (!options.log.pattern.empty() && !IsPerProcess(options.log))
    text.Open(ExpandPath(options.log));
  const std::string ending =
      RenderEnding(run, request, command[0], WantsColor(options.color, text.IsTerminal()));
  text.WriteOrFallBack(ending);
  if (request.rules_path) ProposeRules(run.report, *request.rules_path);

  if (run.end.signal != 0) DieBySignal(run.end.signal);
  if (run.end.status != 0) return run.end.status;
  const bool fails = Fails(run.report, options) || !BlindSpot(run, request).empty();
  return fails ? options.exitcode.status : 0;
}

}  // namespace

Command RunCommand() {
  const auto request = std::make_shared<RunRequest>();
  std::vector<Flag> flags = OptionFlags(request->settings);
  flags.push_back(RequireCoverageFlag(request->require_coverage));
  flags.push_back(GenerateSuppressionsFlag(request->rules_path));
  for (Flag& flag :
       SanitizerFlags(request->settings, request->as_sanitizer, request->requires_cuda))
    flags.push_back(std::move(flag));
  return {
      .usage = "[OPTION...] -- COMMAND [ARGUMENT...]",
      .summary = "Run a command and its child processes, and report their bad GPU memory accesses.",
      .flags = std::move(flags),
      .run = [request](const Arguments& command) { return Run(*request, command); },
      .operands = Command::Operands::kCommandLine};
}

}  // namespace cudaguard
