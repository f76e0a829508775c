// One page that needs no other file and runs no script.
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input.h"
#include "cli/formats/common.h"
#include "cli/formats/drawing.h"
#include "cli/formats/formats.h"
#include "cli/gate.h"
#include "report/identity.h"
#include "report/text.h"
#include "report/user_frame.h"

namespace cudaguard {
namespace {

constexpr char kStyle[] =
#include "page_css.inc"
    ;

// More would make a page that browsers cannot open.
constexpr size_t kMostFindingsShown = 1000;
constexpr uint64_t kLargestSourceFile = uint64_t{8} << 20;
constexpr size_t kLongestSourceLine = 240;
constexpr int kContextLines = 2;

// `content` is markup already.
std::string Wrap(absl::string_view tag, absl::string_view content, absl::string_view style = "") {
  return absl::StrCat("<", tag, style.empty() ? "" : absl::StrCat(" class=\"", style, "\""), ">",
                      content, "</", tag, ">");
}

std::string Element(absl::string_view tag, absl::string_view text, absl::string_view style = "") {
  return Wrap(tag, EscapeMarkup(text), style);
}

std::string Row(absl::string_view label, absl::string_view text) {
  return Wrap("tr", Element("th", label) + Element("td", text));
}

std::string Fold(absl::string_view heading, absl::string_view content, bool open) {
  return absl::StrCat(open ? "<details open>" : "<details>", Element("summary", heading), content,
                      "</details>\n");
}

// The lines around a frame's, from the files on this machine.
class SourceFiles {
 public:
  std::string Excerpt(const Frame& frame) {
    const std::vector<std::string>& lines = LinesOf(frame.file);
    const auto count = static_cast<int>(lines.size());
    if (frame.line <= 0 || frame.line > count) {
      return frame.source.empty()
                 ? ""
                 : Wrap("pre", Element("mark", Numbered(frame.line, frame.source)));
    }
    std::string excerpt;
    for (int n = std::max(frame.line - kContextLines, 1);
         n <= std::min(frame.line + kContextLines, count); ++n) {
      const std::string text = Numbered(n, lines[n - 1]);
      absl::StrAppend(&excerpt, n == frame.line ? Element("mark", text) : EscapeMarkup(text), "\n");
    }
    return Wrap("pre", excerpt);
  }

 private:
  static std::string Numbered(int number, absl::string_view line) {
    return absl::StrFormat(
        "%5d  %s", number,
        absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(line.substr(0, kLongestSourceLine)),
                            {{"\t", "    "}}));
  }

  const std::vector<std::string>& LinesOf(const std::string& path) {
    const auto [entry, is_new] = lines_.try_emplace(path);
    struct stat status = {};
    if (!is_new || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      return entry->second;
    try {
      entry->second = absl::StrSplit(ReadTextFile(path, kLargestSourceFile), '\n');
    } catch (const InputError&) {
      // The page does without the excerpt.
    }
    return entry->second;
  }

  std::map<std::string, std::vector<std::string>> lines_;
};

std::string StackSection(absl::string_view heading, const Stack& stack, SourceFiles& sources,
                         bool open = true) {
  if (stack.empty()) return "";
  const Frame* own = UserFrame(stack);
  std::string items;
  for (const Frame& frame : stack) {
    items +=
        Wrap("li", absl::StrCat(Element("code", frame.function.empty() ? "??" : frame.function),
                                " ", Element("code", PlaceOf(frame), "dim"),
                                &frame == own ? sources.Excerpt(frame) : ""));
  }
  return Fold(heading, absl::StrCat("<ol start=\"0\">", items, "</ol>"), open);
}

std::string AllocationSection(const AllocationInfo& allocation, SourceFiles& sources, bool open) {
  const std::string heading = DescribeAllocation(allocation);
  return (allocation.stack.empty()
              ? Element("p", heading)
              : StackSection(heading + " at", allocation.stack, sources, open)) +
         StackSection("freed at", allocation.free_stack, sources, open);
}

std::string LaunchesSection(const std::vector<LaunchInfo>& launches) {
  if (launches.empty()) return "";
  std::string rows;
  for (const LaunchInfo& launch : launches) {
    const Frame* frame = UserFrame(launch.stack);
    rows += Wrap("tr", Element("td", DescribeLaunch(launch)) +
                           Element("td", frame != nullptr ? PlaceOf(*frame) : "", "dim") +
                           Element("td", launch.candidate ? "may be at fault" : "", "error short"));
  }
  return Fold("last launches, oldest first", Wrap("table", rows), true);
}

std::string Tag(const Finding& finding) {
  return Element("span", NameOf(finding.kind), NameOf(finding.severity));
}

std::string Article(const FindingRecord& record, size_t number, SourceFiles& sources) {
  const Finding& finding = record.finding;
  std::string rows;
  for (const Detail& row : RowsOf(finding)) rows += Row(row.label, row.text);
  std::string html = absl::StrCat(
      "<article id=\"finding-", number, "\">",
      Wrap("h2", absl::StrCat(Tag(finding), ": ", EscapeMarkup(finding.message))),
      Element("p",
              absl::StrCat(NameOf(finding.severity), " · blame: ", NameOf(finding.blame), " · ",
                           DescribeOccurrences(record), " · fingerprint ", record.fingerprint),
              "dim"),
      DrawRange(finding), DrawMatrix(finding), Wrap("table", rows));
  for (const std::string& hint : finding.hints) html += Element("p", "Hint: " + hint, "hint");
  if (finding.kernel) {
    const std::optional<Frame> access = DeviceFrame(finding);
    html +=
        StackSection("in device code at",
                     finding.kernel->device_stack.empty() && access ? Stack{*access}
                                                                    : finding.kernel->device_stack,
                     sources);
  }
  html += StackSection(finding.kernel ? "launched at" : "called at", finding.stack, sources);
  if (finding.allocation) html += AllocationSection(*finding.allocation, sources, true);
  for (const RelatedStack& related : finding.related_stacks)
    html += StackSection(related.label, related.stack, sources);
  for (const AllocationInfo& argument : finding.arguments)
    html += AllocationSection(argument, sources, false);
  return absl::StrCat(html, LaunchesSection(finding.launches), "</article>\n");
}

std::string Overview(const MergedReport& report) {
  const SummaryRecord& summary = report.summary;
  const bool failed = summary.errors > 0 || !report.unfinished.empty();
  const char* style = failed                                              ? "error"
                      : summary.warnings > 0 || NothingWasChecked(report) ? "warning"
                                                                          : "clean";
  std::string html =
      Element("h2",
              absl::StrCat(DescribeCounts(summary), " in ", Counted(report.processes, "process")),
              style) +
      Element("p", DescribeLaunchCounts(summary.coverage));
  for (const StartRecord& start : report.unfinished)
    html += Element("p", DescribeUnfinished(start), "error");
  for (const std::string& note : report.notes) html += Element("p", note, "warning");
  for (const CoverageReason& reason : summary.coverage.reasons)
    html += Element("p", "Coverage: " + DescribeReason(reason), "dim");
  for (const std::string& rule : summary.unused_suppressions)
    html += Element("p", "Unused suppression: " + rule, "dim");
  return html;
}

}  // namespace

std::string RenderHtml(const MergedReport& report) {
  const std::span shown =
      std::span(report.findings).first(std::min(report.findings.size(), kMostFindingsShown));
  SourceFiles sources;
  std::string index, articles;
  for (size_t i = 0; i < shown.size(); ++i) {
    const Finding& finding = shown[i].finding;
    index += Wrap("tr", Wrap("td", Tag(finding), "short") +
                            Wrap("td", absl::StrCat("<a href=\"#finding-", i + 1, "\">",
                                                    EscapeMarkup(DescribeSite(finding)), "</a>")) +
                            Element("td", Counted(shown[i].count, "time"), "dim short"));
    articles += Article(shown[i], i + 1, sources);
  }
  std::string overview = Overview(report) + Wrap("table", index);
  if (shown.size() < report.findings.size()) {
    overview += Element("p",
                        absl::StrCat("This page shows the first ", shown.size(),
                                     " findings; the other formats hold all."),
                        "warning");
  }
  return absl::StrCat(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)",
                      Element("title", "cudaguard: " + DescribeCounts(report.summary)),
                      Wrap("style", kStyle), "</head>\n<body><h1>cudaguard report</h1>\n",
                      Wrap("section", overview), articles, "</body></html>\n");
}

}  // namespace cudaguard
