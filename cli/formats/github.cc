// Workflow commands, which GitHub Actions shows as annotations on the source.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cli/formats/common.h"
#include "cli/formats/formats.h"
#include "report/text.h"

namespace cudaguard {
namespace {

std::string EscapeMessage(absl::string_view text) {
  return absl::StrReplaceAll(absl::StripSuffix(text, "\n"),
                             {{"%", "%25"}, {"\r", "%0D"}, {"\n", "%0A"}});
}

std::string EscapeProperty(absl::string_view text) {
  return absl::StrReplaceAll(EscapeMessage(text), {{":", "%3A"}, {",", "%2C"}});
}

std::string Annotation(absl::string_view level, const std::optional<Frame>& place,
                       absl::string_view title, absl::string_view message) {
  return absl::StrCat("::", level, " ",
                      place ? absl::StrCat("file=", EscapeProperty(ShortPath(place->file)),
                                           ",line=", place->line, ",")
                            : "",
                      "title=", EscapeProperty(title), "::", EscapeMessage(message), "\n");
}

}  // namespace

std::string RenderGithub(const MergedReport& report) {
  std::string text;
  for (const FindingRecord& record : report.findings) {
    const Finding& finding = record.finding;
    text += Annotation(NameOf(finding.severity), FrameToAnnotate(finding),
                       absl::StrCat("cudaguard ", NameOf(finding.kind)),
                       RenderFinding(finding, false) + DescribeOccurrences(record));
  }
  for (const StartRecord& start : report.unfinished)
    text += Annotation("error", {}, "cudaguard", DescribeUnfinished(start));
  return text + Annotation("notice", {}, "cudaguard", RenderClosing(report, false));
}

}  // namespace cudaguard
