// `cudaguard triage [options] -- COMMAND`
#include <unistd.h>

#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/selftest/selftest_command.h"
#include "cli/triage/device_monitor.h"
#include "cli/triage/plan.h"
#include "cli/triage/rendering.h"
#include "cli/triage/runner.h"
#include "report/output.h"
#include "report/text.h"

namespace cudaguard {
namespace {

using namespace triage;

constexpr int kInconclusiveStatus = 3;

struct TriageRequest {
  Settings settings;
  int device = 0;
  Seconds time_limit{300};
  std::string reproducer_path;
};

void RequireJsonWritten(const Output& json, int error) {
  if (error != 0)
    throw InputError(absl::StrCat("cannot write ", json.path(), ": ", std::strerror(error)));
}

// Returns its path, or "" if there is none. It goes by default to a name that is not taken.
std::string WriteReproducer(const Conclusion& conclusion, std::string path) {
  if (conclusion.verdict.answer != Answer::kLibrary) return "";
  const std::optional<FaultInfo>& fault = conclusion.verdict.finding->finding.fault;
  if (!fault || fault->reproducer.empty()) return "";
  for (int number = 1; path.empty(); ++number) {
    path = absl::StrCat("cudaguard-reproducer-", number, ".cu");
    if (access(path.c_str(), F_OK) == 0) path.clear();
  }
  try {
    WriteFile(path,
              absl::StrCat("// Seen on ", Printable(conclusion.device), ".\n", fault->reproducer));
  } catch (const InputError& error) {
    PrintNote("warning", error.what());  // The verdict is still worth having.
    return "";
  }
  return AbsolutePath(path);
}

int StatusFor(Answer answer, const Options& options) {
  if (answer == Answer::kNoFaultFound) return 0;
  return answer == Answer::kInconclusive ? kInconclusiveStatus : options.exitcode.status;
}

int Run(TriageRequest& request, const Arguments& command) {
  if (command.empty()) throw InputError("no command to run; try `cudaguard triage -- ./app`");
  request.settings.InheritEnvironment();
  const Options& options = request.settings.options();
  Output json;
  if (!options.json.pattern.empty()) RequireJsonWritten(json, json.Open(ExpandPath(options.json)));
  const DeviceMonitor monitor(request.device);
  Runner runner(command, request.settings, request.time_limit);
  PrintNote("triage",
            absl::StrFormat("the program will run several times, for at most %g seconds in all; "
                            "whatever it changes, it changes each time",
                            request.time_limit.count));
  Evidence evidence{Investigate([&](const Trial& trial) { return runner.Run(trial); })};

  const Experiment& first = evidence.experiments.front();
  const std::string obstacle = Obstacle(first), output = runner.FirstOutput();
  if (!output.empty() && (!obstacle.empty() || first.status != 0 || first.FailedAssert())) {
    Print("the first run's output ended with:\n" + output);
  }
  if (!obstacle.empty()) throw InputError("no verdict: " + obstacle);
  evidence.health = monitor.Read();
  if (Decide(evidence).doubts_device)
    evidence.selftest = runner.RunSelftest(request.device, evidence.health);

  Conclusion conclusion{evidence, Decide(evidence), monitor.description()};
  conclusion.reproducer_path = WriteReproducer(conclusion, request.reproducer_path);
  Print(RenderText(conclusion, WantsColor(options.color, isatty(STDOUT_FILENO) != 0)));
  if (!json.path().empty()) RequireJsonWritten(json, json.Write(RenderJsonLines(conclusion)));
  return StatusFor(conclusion.verdict.answer, options);
}

// Typed like every other duration, by borrowing an option's parser.
Seconds ParseTimeLimit(const std::string& value) {
  Options parsed;
  if (SetOption("compile_limit", value, parsed) || parsed.compile_limit.count <= 0) {
    throw InputError("--time-limit takes a number of seconds above 0, not " + Quoted(value));
  }
  return parsed.compile_limit;
}

}  // namespace

Command TriageCommand() {
  const auto request = std::make_shared<TriageRequest>();
  std::vector<Flag> flags = {
      {"time-limit", "SECONDS",
       "Time for all runs together; one run may take a third of it. Default: 300.",
       [request](const std::string& value) { request->time_limit = ParseTimeLimit(value); }},
      {"reproducer", "PATH",
       "Where to write the reproducer of a cuBLAS fault; by default a new file in this folder.",
       [request](const std::string& value) { request->reproducer_path = value; }},
      DeviceFlag(request->device)};
  for (Flag& flag :
       OptionFlags(request->settings, {"json", "color", "exitcode", "suppressions", "baseline",
                                       "allocator", "kernels", "skip_kernels", "cache_dir"})) {
    flags.push_back(std::move(flag));
  }
  return {.name = "triage",
          .usage = "[OPTION...] -- COMMAND [ARGUMENT...]",
          .summary =
              "Run a command several times to tell whether it, a library or the card is at fault.",
          .flags = std::move(flags),
          .run = [request](const Arguments& command) { return Run(*request, command); },
          .operands = Command::Operands::kCommandLine};
}

}  // namespace cudaguard
