#include "cli/sanitizer_flags.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input.h"
#include "base/settings_list.h"
#include "cli/console.h"
#include "cli/formats/common.h"
#include "report/failure.h"
#include "report/text.h"

namespace cudaguard {
namespace {

constexpr char kPrefix[] = "========= ";

// Ignoring these would lose a file that a script expects, or check what it meant to leave out.
constexpr std::pair<const char*, const char*> kRefusedFlags[] = {
    {"save", "use --json=PATH"},
    {"read", "use `cudaguard report FILE`"},
    {"xml", "use --json=PATH, then `cudaguard report --format=junit`"},
    {"launch-count", "every launch is checked; --kernels picks kernels"},
    {"launch-skip", "every launch is checked; --kernels picks kernels"},
    {"target-processes-filter", "every child process is checked"},
    {"generate-coredump", "--halt-on-error stops in a debugger"},
    {"nvtx-include", "every launch is checked; --kernels picks kernels"},
    {"nvtx-exclude", "every launch is checked; --skip-kernels leaves kernels out"},
    {"preload-library", "put it in LD_PRELOAD"},
    {"mode", "start the program under cudaguard"},
    {"options-file", "put options in CUDAGUARD_OPTIONS"},
};

Flag RefusedFlag(const char* name, const char* advice) {
  const auto refuse = [=](const std::string&) {
    throw InputError(absl::StrCat("compute-sanitizer's --", name, " is not supported: ", advice));
  };
  return {name, "", "", refuse,
          absl::string_view(name) == "xml" ? Flag::Value::kNone : Flag::Value::kRequired};
}

void ChooseTool(const std::string& tool, Settings& settings) {
  const std::string name = absl::AsciiStrToLower(tool);
  if (name == "racecheck" || name == "synccheck") return settings.Set("races", "all");
  if (name == "initcheck") return settings.Set("uninitialized", "all");
  if (name == "memcheck") return;
  throw InputError(absl::StrCat(
      "unknown tool ", Quoted(tool), "; did you mean ",
      NearestSpelling(name, {"memcheck", "racecheck", "synccheck", "initcheck"}), "?"));
}

// Their file names know %p, %q{VARIABLE} and %%.
std::string ExpandLogName(absl::string_view pattern) {
  std::string path;
  while (!pattern.empty()) {
    if (absl::StartsWith(pattern, "%q{") && absl::StrContains(pattern, '}')) {
      const std::string name(pattern.substr(3, pattern.find('}') - 3));
      const char* value = std::getenv(name.c_str());
      path += value != nullptr ? value : "";
      pattern.remove_prefix(name.size() + 4);
    } else {
      const absl::string_view piece = pattern.substr(0, pattern[0] == '%' ? 2 : 1);
      path += ExpandPath({std::string(piece)});
      pattern.remove_prefix(piece.size());
    }
  }
  return path;
}

std::string GlobForRegex(absl::string_view regex) {
  if (regex.find_first_of("[](){}+?\\") != regex.npos ||
      absl::StrContains(absl::StrReplaceAll(regex, {{".*", ""}}), '*')) {
    throw InputError(absl::StrCat("the kernel filter ", Quoted(regex),
                                  " may use only . .* ^ $ and |; or give --kernels a glob"));
  }
  return absl::StrReplaceAll(
      absl::StrCat("*", absl::StrReplaceAll(regex, {{".*", "*"}, {".", "?"}, {"|", "*|*"}}), "*"),
      {{"*^", ""}, {"$*", ""}});
}

// Adds the globs for a filter such as "kns=gemm,kne=_Z5scalePf" to `globs`.
std::string WithFilter(std::string globs, const std::string& filter) {
  for (const absl::string_view part : absl::StrSplit(filter, ',')) {
    const std::pair<std::string, std::string> term = absl::StrSplit(part, absl::MaxSplits('=', 1));
    const auto& [key, name] = term;
    if (!globs.empty()) globs += '|';
    if (key == "kne" || key == "kernel_name") {
      globs += name;
    } else if (key == "kns" || key == "kernel_substring") {
      absl::StrAppend(&globs, "*", name, "*");
    } else if (key == "regex") {
      globs += GlobForRegex(name);
    } else {
      throw InputError(absl::StrCat("bad kernel filter ", Quoted(part),
                                    ": expected kne=NAME, kns=SUBSTRING or regex=PATTERN"));
    }
  }
  return globs;
}

// CTest counts every "== Xx" on a line that starts with the prefix as a defect.
std::string Defect(absl::string_view title, absl::string_view detail) {
  return absl::StrCat(kPrefix, title, "\n", kPrefix, "    ",
                      absl::StrReplaceAll(Printable(detail), {{"== ", "=="}}), "\n");
}

}  // namespace

std::vector<Flag> SanitizerFlags(Settings& settings, bool& used, bool& requires_cuda) {
  const auto set_log = [&settings](const std::string& pattern) {
    const std::string path = ExpandLogName(pattern);
    WriteFile(path, "");
    settings.Set("log", LiteralPattern(path));
  };
  const auto only = [&settings](const std::string& filter) {
    settings.Set("kernels", WithFilter(settings.options().kernels, filter));
  };
  const auto skip = [&settings](const std::string& filter) {
    settings.Set("skip_kernels", WithFilter(settings.options().skip_kernels, filter));
  };
  const auto check_size = [](const std::string& size) {
    if (!ParseByteSize(size))
      throw InputError(
          absl::StrCat("bad value ", Quoted(size), " for --padding: expected a number of bytes"));
  };
  const auto ignore = [](const std::string&) {};
  std::vector<Flag> flags = {
      {"tool", "TOOL",
       "As in compute-sanitizer: racecheck and synccheck mean --races=all, and initcheck "
       "--uninitialized=all.",
       [&settings](const std::string& tool) { ChooseTool(tool, settings); }},
      {"error-exitcode", "STATUS", "As in compute-sanitizer; the same as --exitcode.",
       [&settings](const std::string& status) { settings.Set("exitcode", status); }},
      {"log-file", "PATH", "As in compute-sanitizer; like --log, but replaces the file.", set_log},
      ChoiceFlag("leak-check", {"full", "no"}, "As in compute-sanitizer; the same as --leaks.",
                 [&settings](const std::string& mode) {
                   settings.Set("leaks", mode == "full" ? "1" : "0");
                 }),
      {"force-blocking-launches",
       "",
       "As in compute-sanitizer; the same as --sync-launches.",
       [&settings](const std::string& mode) {
         settings.Set("sync_launches", mode.empty() ? "1" : mode);
       },
       Flag::Value::kOptional,
       {"yes", "no"}},
      // Theirs is a redzone, which finds more; our `pad` would hide overruns.
      {"padding", "BYTES",
       "As in compute-sanitizer; not needed, since allocations always have redzones.", check_size},
      ChoiceFlag("target-processes", {"all", "application-only"},
                 "As in compute-sanitizer; child processes are checked either way.", ignore),
      {"kernel-name", "FILTER",
       "As in compute-sanitizer: kne=NAME, kns=SUBSTRING or regex=PATTERN for --kernels.", only},
      {"kernel-name-exclude", "FILTER", "As in compute-sanitizer: the same for --skip-kernels.",
       skip},
      {"kernel-regex", "", "", only},
      {"kernel-regex-exclude", "", "", skip},
      {"filter", "", "", only},
      {"exclude", "", "", skip},
      ChoiceFlag("require-cuda-init", {"yes", "no"}, "",
                 [&requires_cuda](const std::string& mode) { requires_cuda = mode == "yes"; }),
  };
  for (const char* name :
       {"check-cache-control", "check-optix", "check-optix-leaks", "detect-missing-module-unload",
        "dump-kernel-launches", "ignore-getprocaddress-notfound", "kill", "print-session-details",
        "quiet", "save-session-details", "support-32bit", "track-unused-memory"}) {
    flags.push_back({name, "", "", ignore, Flag::Value::kNone});
  }
  for (const char* name : {"backtrace-short",
                           "check-device-heap",
                           "check-exit-code",
                           "demangle",
                           "destroy-on-device-error",
                           "language",
                           "launch-timeout",
                           "num-callers-device",
                           "num-callers-host",
                           "nvtx",
                           "print-level",
                           "report-api-errors",
                           "check-api-memory-access",
                           "check-bulk-copy",
                           "check-tensor-ops",
                           "check-warpgroup-mma",
                           "coredump-behavior",
                           "coredump-name",
                           "force-synchronization-limit",
                           "initcheck-address-space",
                           "initcheck-track-filtered-global-memory",
                           "max-connections",
                           "missing-barrier-init-is-fatal",
                           "num-cuda-barriers",
                           "port",
                           "prefix",
                           "racecheck-continue-on-deadlock",
                           "racecheck-deadlock-timeout",
                           "racecheck-detect-level",
                           "racecheck-fence-proxy-async",
                           "racecheck-memcpy-async",
                           "racecheck-num-workers",
                           "racecheck-report",
                           "racecheck-trace-sync",
                           "report-device-side-allocation-failure",
                           "unused-memory-threshold",
                           "unused-shared-memory-report-limit",
                           "show-backtrace",
                           "strip-paths",
                           "track-stream-ordered-races"}) {
    flags.push_back({name, "", "", ignore});
  }
  for (const auto& [name, advice] : kRefusedFlags) flags.push_back(RefusedFlag(name, advice));
  for (Flag& flag : flags) {
    flag.apply = [&used, apply = flag.apply](const std::string& value) {
      used = true;
      apply(value);
    };
  }
  return flags;
}

std::string RenderSanitizerSummary(const MergedReport& report, const Options& options,
                                   absl::string_view other_defect) {
  std::string text;
  uint64_t defects = report.unfinished.size();
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    if (!FailsRun(finding.severity, options.fail_on)) continue;
    ++defects;
    const bool is_leak = finding.kind == Kind::kLeak && finding.allocation;
    text += Defect(is_leak ? absl::StrFormat("Leaked %d bytes at %#x", finding.allocation->size,
                                             finding.allocation->address)
                           : absl::StrCat("Error: ", NameOf(finding.kind)),
                   absl::StrCat("in ", DescribeSite(finding)));
  }
  for (const StartRecord& start : report.unfinished)
    text += Defect("Error: process died", DescribeProcess(start.origin));
  if (!other_defect.empty()) {
    ++defects;
    text += Defect(absl::StrCat("Error: ", other_defect), "so the run cannot be called clean");
  }
  return absl::StrCat(text, kPrefix, "ERROR SUMMARY: ", Counted(defects, "error"), "\n");
}

}  // namespace cudaguard
