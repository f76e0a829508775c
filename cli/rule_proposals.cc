#include "cli/rule_proposals.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/input.h"
#include "cli/console.h"
#include "cli/option_flags.h"
#include "report/run_outputs.h"
#include "report/suppressions.h"
#include "report/text.h"

namespace cudaguard {
namespace {

// Nothing for a terminal or a pipe, where a read would wait.
std::string PresentText(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ? ReadTextFile(path, kLargestRuleFile)
                                                         : "";
}

}  // namespace

Flag GenerateSuppressionsFlag(std::optional<std::string>& path) {
  return {"gen-suppressions", "PATH",
          "Print rules that accept the findings and pad the overrun allocations, or add them to "
          "this file.",
          [&path](const std::string& value) { path = value; }, Flag::Value::kOptional};
}

void CheckRulesFile(const std::string& path) {
  RequireWritable("--gen-suppressions", {LiteralPattern(path)});
  ParseRules(PresentText(path), path);
}

void ProposeRules(const MergedReport& report, const std::string& path) {
  // Under mpirun, each rank's launcher gets here at about the same time.
  const int lock = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  const absl::Cleanup unlock = [lock] { close(lock); };
  flock(lock, LOCK_EX);
  std::string text = PresentText(path);
  if (text.empty()) text = "version=1\n";
  if (!absl::EndsWith(text, "\n")) text += '\n';
  std::set<std::string> present;
  for (const Rule& rule : ParseRules(text, path)) present.insert(FormatRule(rule));
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    std::vector<Rule> rules = RulesToPad(finding, record.overrun);
    // A fault ends the program's use of CUDA whether or not it is reported, so only padding helps.
    if (finding.kind != Kind::kDeviceFault) rules.insert(rules.begin(), RuleToSuppress(finding));
    std::string lines;
    for (const Rule& rule : rules) {
      if (present.insert(FormatRule(rule)).second) absl::StrAppend(&lines, FormatRule(rule), "\n");
    }
    if (!lines.empty()) absl::StrAppend(&text, "\n# ", Printable(finding.message), "\n", lines);
  }
  path.empty() ? Print(text) : WriteFile(path, text);
}

}  // namespace cudaguard
