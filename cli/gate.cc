#include "cli/gate.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "report/text.h"

namespace cudaguard {
namespace {

constexpr size_t kMostRanksListed = 16;
constexpr size_t kLongestCommandShown = 120;

}  // namespace

bool Fails(const MergedReport& report, const Options& options) {
  return report.summary.errors > 0 || !report.unfinished.empty() ||
         (report.summary.warnings > 0 && options.fail_on == FailOn::kWarning);
}

bool NothingWasChecked(const MergedReport& report) {
  const CoverageCounts& coverage = report.summary.coverage;
  return report.processes == 0 || (coverage.launches_unchecked > 0 &&
                                   coverage.launches_exact + coverage.launches_guarded == 0);
}

Flag RequireCoverageFlag(bool& required) {
  return {"require-coverage", "", "Fail if nothing was checked, as when no process used CUDA.",
          [&required](const std::string&) { required = true; }, Flag::Value::kNone};
}

std::string DescribeProcess(const Origin& origin) {
  return absl::StrCat(
      "process ", origin.pid,
      origin.rank ? absl::StrCat(" (rank ", *origin.rank, " on ", origin.host, ")") : "");
}

std::string DescribeUnfinished(const StartRecord& start) {
  const std::string command = absl::StrJoin(start.command, " ");
  return absl::StrCat(DescribeProcess(start.origin),
                      " died before its summary, so its last work went unchecked",
                      command.empty() ? "" : ": ", command.substr(0, kLongestCommandShown),
                      command.size() > kLongestCommandShown ? "..." : "");
}

std::string DescribeOccurrences(const FindingRecord& record) {
  std::string text = absl::StrCat(Counted(record.count, "time"), " in ",
                                  Counted(record.processes.size(), "process"));
  std::set<int> ranks;
  for (const Origin& origin : record.processes) {
    if (origin.rank) ranks.insert(*origin.rank);
  }
  if (ranks.empty()) return text;
  const auto last =
      std::next(ranks.begin(), static_cast<ptrdiff_t>(std::min(ranks.size(), kMostRanksListed)));
  return absl::StrCat(text, ranks.size() == 1 ? ": rank " : ": ranks ",
                      absl::StrJoin(ranks.begin(), last, ", "), last != ranks.end() ? ", ..." : "");
}

std::string RenderClosing(const MergedReport& report, bool color) {
  std::string text;
  for (const std::string& note : report.notes) text += RenderNote("note", note);
  for (const StartRecord& start : report.unfinished)
    text += RenderNote("error", DescribeUnfinished(start));
  std::string scope = report.processes != 1 ? " in " + Counted(report.processes, "process") : "";
  if (!report.unfinished.empty()) absl::StrAppend(&scope, ", ", report.unfinished.size(), " died");
  // All sites, since a test runner or a script may have hidden what the processes printed.
  return text + RenderSummary(report.summary, SiteList::kAll, scope, color);
}

}  // namespace cudaguard
