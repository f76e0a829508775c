#include "cli/formats/common.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "report/identity.h"
#include "report/text.h"

namespace cudaguard {
namespace {

std::string ValidUtf8(std::string text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

std::string EscapeMarkup(absl::string_view text) {
  const std::string printable =
      absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                    [](std::string* out, absl::string_view line) { *out += Printable(line); });
  return absl::StrReplaceAll(ValidUtf8(printable),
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
  const Frame* host = GuiltyFrame(finding);
  if (host == nullptr || host->line <= 0 || host->file.empty()) return device;
  const auto is_here = [](const Frame& frame) {
    return !absl::StartsWith(ShortPath(frame.file), "/");
  };
  return device && (is_here(*device) || !is_here(*host)) ? device : *host;
}

}  // namespace cudaguard
