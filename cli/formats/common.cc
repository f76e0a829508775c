#include "cli/formats/common.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "report/identity.h"
#include "report/text.h"
#include "report/user_frame.h"

namespace cudaguard {
namespace {

constexpr size_t kMostRanksListed = 16;
constexpr size_t kLongestCommandShown = 120;

std::string ValidUtf8(std::string text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

std::string EscapeMarkup(absl::string_view text) {
  return absl::StrReplaceAll(ValidUtf8(PrintableLines(text)),
                             {{"&", "&amp;"},
                              {"<", "&lt;"},
                              {">", "&gt;"},
                              {"\"", "&quot;"},
                              {"'", "&#39;"},
                              {"\uFFFE", "\uFFFD"},
                              {"\uFFFF", "\uFFFD"}});  // XML forbids these two.
}

std::optional<Frame> DeviceFrame(const Finding& finding) {
  if (!finding.kernel || finding.kernel->line <= 0 || finding.kernel->file.empty())
    return std::nullopt;
  return Frame{finding.kernel->name, finding.kernel->file, finding.kernel->line};
}

std::optional<Frame> FrameToAnnotate(const Finding& finding) {
  std::optional<Frame> device = DeviceFrame(finding);
  const Frame* host = UserFrame(finding);
  if (host == nullptr || host->line <= 0 || host->file.empty()) return device;
  const auto is_here = [](const Frame& frame) {
    return !absl::StartsWith(ShortPath(frame.file), "/");
  };
  return device && (is_here(*device) || !is_here(*host)) ? device : *host;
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
