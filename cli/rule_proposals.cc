#include "cli/rule_proposals.h"

#include <unistd.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/console.h"
#include "report/input.h"
#include "report/suppressions.h"
#include "report/text.h"

namespace cudaguard {

Flag GenerateSuppressionsFlag(std::optional<std::string>& path) {
  return {"gen-suppressions", "PATH",
          "Print rules that accept the findings and pad the overrun allocations, or add them to "
          "this file.",
          [&path](const std::string& value) { path = value; }, Flag::Value::kOptional};
}

void ProposeRules(const MergedReport& report, const std::string& path) {
  std::string text = access(path.c_str(), F_OK) == 0 ? ReadTextFile(path, kLargestRuleFile) : "";
  if (text.empty()) text = "version=1\n";
  if (!absl::EndsWith(text, "\n")) text += '\n';
  std::set<std::string> present;
  for (const Rule& rule : ParseRules(text, path)) present.insert(FormatRule(rule));
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    std::vector<Rule> rules = RulesToPad(finding);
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
