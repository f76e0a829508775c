// JUnit XML: a test case for each finding and each process that died, and one for the summary.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/formats/common.h"
#include "cli/formats/formats.h"
#include "cli/gate.h"
#include "report/failure.h"
#include "report/text.h"

namespace cudaguard {
namespace {

std::string TestCase(absl::string_view group, absl::string_view name,
                     const std::optional<Frame>& place, absl::string_view body) {
  const std::string where = place
                                ? absl::StrFormat(R"( file="%s" line="%d")",
                                                  EscapeMarkup(ShortPath(place->file)), place->line)
                                : "";
  return absl::StrFormat(
      "    <testcase classname=\"cudaguard.%s\" name=\"%s\"%s>\n      %s\n    </testcase>\n", group,
      EscapeMarkup(name), where, body);
}

std::string Problem(const char* element, absl::string_view type, absl::string_view message,
                    absl::string_view text) {
  return absl::StrFormat(R"(<%s type="%s" message="%s">%s</%s>)", element, type,
                         EscapeMarkup(message), EscapeMarkup(text), element);
}

std::string SystemOut(absl::string_view text) {
  return absl::StrCat("<system-out>", EscapeMarkup(text), "</system-out>");
}

}  // namespace

std::string RenderJunit(const MergedReport& report, FailOn fail_on) {
  std::string cases;
  size_t failures = 0;
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    const bool fails = FailsRun(finding.severity, fail_on);
    failures += fails ? 1 : 0;
    const std::string text = RenderFinding(finding, false) + DescribeOccurrences(record);
    // CI systems fold cases of one name, and two sites can share a location.
    cases += TestCase(
        NameOf(finding.kind), absl::StrCat(DescribeSite(finding), " [", record.site, "]"),
        FrameToAnnotate(finding),
        fails ? Problem("failure", NameOf(finding.kind), finding.message, text) : SystemOut(text));
  }
  for (const StartRecord& start : report.unfinished) {
    cases += TestCase("died", DescribeProcess(start.origin), {},
                      Problem("error", "died", DescribeUnfinished(start), ""));
  }
  const bool skipped = NothingWasChecked(report);
  cases += TestCase("run", "summary", {},
                    (skipped ? R"(<skipped message="nothing was checked"/>)" : "") +
                        SystemOut(RenderClosing(report, false)));
  const std::string counts = absl::StrFormat(
      R"(name="cudaguard" tests="%d" failures="%d" errors="%d")",
      report.findings.size() + report.unfinished.size() + 1, failures, report.unfinished.size());
  return absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites ", counts,
                      ">\n  <testsuite ", counts, " skipped=\"", skipped ? 1 : 0, "\">\n", cases,
                      "  </testsuite>\n</testsuites>\n");
}

}  // namespace cudaguard
