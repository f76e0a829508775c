// `cudaguard report FILE...`
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/input.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/formats/formats.h"
#include "cli/gate.h"
#include "cli/merger.h"
#include "cli/option_flags.h"
#include "cli/rule_proposals.h"
#include "report/json_records.h"
#include "report/text.h"

namespace cudaguard {
namespace {

struct ReportRequest {
  Settings settings;
  std::string format = "text";
  std::string output;
  std::vector<std::string> debug_paths;
  std::optional<std::string> rules_path;
  bool require_coverage = false;
};

std::string Render(const MergedReport& report, const ReportRequest& request) {
  const Options& options = request.settings.options();
  if (request.format == "json") return ToJsonDocument(report);
  if (request.format == "sarif") return RenderSarif(report);
  if (request.format == "junit") return RenderJunit(report, options.fail_on);
  if (request.format == "github") return RenderGithub(report);
  if (request.format == "html") return RenderHtml(report);
  return RenderText(
      report, WantsColor(options.color, request.output.empty() && isatty(STDOUT_FILENO) != 0));
}

// What a run suppressed or padded is not in its records, so there the runs must agree.
std::vector<std::string> UnusedRules(const KnownFindings& known, const std::string& path,
                                     const SummaryRecord& runs) {
  std::vector<std::string> unused;
  for (const Rule& rule : known.UnusedRules()) {
    const absl::string_view line_and_text = absl::StripPrefix(rule.source, path);
    const bool runs_agree = std::ranges::any_of(runs.unused_suppressions, [&](const auto& source) {
      return absl::EndsWith(source, line_and_text);
    });
    if (runs_agree || (!rule.pad && runs.suppressed == 0)) unused.push_back(rule.source);
  }
  return unused;
}

struct Merged {
  MergedReport report;
  bool lacks_coverage = false;
};

Merged Merge(const Arguments& files, const ReportRequest& request) {
  const Options& options = request.settings.options();
  KnownFindings known(options);
  Symbolizer symbolizer(request.debug_paths);
  // Rules must name frames as the run will see them, which is without these debug files.
  Merger merger(request.rules_path ? nullptr : &symbolizer);
  std::vector<std::string> gaps;
  for (const std::string& file : files) {
    if (!merger.AddFile(file == "-" ? "/dev/stdin" : file))
      gaps.push_back(file + " holds no record of a run; the disk may have been full");
  }
  MergedReport report = std::move(merger).Finish();
  const SummaryRecord runs = report.summary;
  RemoveKnown(known, report);
  if (request.settings.Has("suppressions"))
    report.summary.unused_suppressions = UnusedRules(known, ExpandPath(options.suppressions), runs);
  if (NothingWasChecked(report)) {
    gaps.emplace_back("nothing was checked: these files record no checked use of CUDA");
  } else if (request.require_coverage && NoKernelWasChecked(report)) {
    gaps.emplace_back(kNoKernelWasChecked);
  }
  report.notes.insert(report.notes.end(), gaps.begin(), gaps.end());
  return {std::move(report), !gaps.empty()};
}

int Run(const ReportRequest& request, const Arguments& files) {
  if (files.empty())
    throw InputError(
        "report needs the files that json=PATH wrote, as in `cudaguard report out.*.jsonl`");
  for (const std::string& path : request.debug_paths) {
    if (access(path.c_str(), R_OK) != 0) throw InputError("cannot read --debug-path " + path);
  }
  for (const std::string& file : files) {
    // JSON can be read again, so merging into an input loses nothing.
    if (request.format != "json" && IsSameFile(file, request.output))
      throw InputError("--output would replace the records in " + file);
  }
  const auto [report, lacks_coverage] = Merge(files, request);
  if (request.rules_path) {
    ProposeRules(report, *request.rules_path);
  } else {
    request.output.empty() ? Print(Render(report, request))
                           : WriteFile(request.output, Render(report, request));
  }
  const Settings& settings = request.settings;
  const bool is_gate =
      settings.Has("fail_on") || settings.Has("baseline") || settings.Has("exitcode");
  const bool fails = (is_gate && Fails(report, settings.options())) ||
                     (request.require_coverage && lacks_coverage);
  return fails ? settings.options().exitcode.status : 0;
}

}  // namespace

Command ReportCommand() {
  const auto request = std::make_shared<ReportRequest>();
  std::vector<Flag> flags = {
      ChoiceFlag("format", {"text", "json", "sarif", "junit", "github", "html"},
                 "What to write. Default: text.",
                 [request](const std::string& format) { request->format = format; }),
      {"output", "PATH", "Write to this file instead of stdout.",
       [request](const std::string& path) { request->output = path; }},
      {"debug-path", "PATH",
       "A debug file, or a folder of them, for stripped binaries; matched by build id. May be "
       "repeated.",
       [request](const std::string& path) { request->debug_paths.push_back(path); }},
      RequireCoverageFlag(request->require_coverage),
      GenerateSuppressionsFlag(request->rules_path),
  };
  for (Flag& flag : OptionFlags(request->settings,
                                {"color", "exitcode", "fail_on", "suppressions", "baseline"})) {
    flags.push_back(std::move(flag));
  }
  return {.name = "report",
          .usage = "[OPTION...] FILE...",
          .summary =
              "Merge JSON reports into one. Findings fail it only with --fail-on, --baseline or "
              "--exitcode.",
          .flags = std::move(flags),
          .run = [request](const Arguments& files) { return Run(*request, files); }};
}

}  // namespace cudaguard
