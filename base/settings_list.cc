#include "base/settings_list.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace cudaguard {
namespace {

constexpr absl::string_view kGap = " \t;,";
constexpr size_t kLongestShown = 80;

bool IsKeyCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; }

absl::string_view Skip(absl::string_view text, absl::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

absl::string_view LeadingKey(absl::string_view text) {
  return text.substr(0, std::find_if_not(text.begin(), text.end(), IsKeyCharacter) - text.begin());
}

bool StartsSetting(absl::string_view text) {
  const size_t key_size = LeadingKey(text).size();
  return key_size > 0 && absl::StartsWith(Skip(text.substr(key_size), " \t"), "=");
}

std::string TakeBareValue(absl::string_view& text, absl::string_view terminators) {
  std::string gap(kGap);
  std::erase_if(gap, [&](char c) { return absl::StrContains(terminators, c); });
  size_t size = 0;
  while (size < text.size() && !absl::StrContains(terminators, text[size])) {
    const absl::string_view after_gap = Skip(text.substr(size), gap);
    const size_t gap_end = text.size() - after_gap.size();
    const bool ends_value = after_gap.empty() || absl::StrContains(terminators, after_gap[0]);
    if (gap_end > size && (ends_value || StartsSetting(after_gap))) break;
    size = std::max(gap_end, size + 1);
  }
  const absl::string_view value = text.substr(0, size);
  text.remove_prefix(size);
  return std::string(Skip(value, " \t"));
}

std::optional<std::string> TakeQuotedValue(absl::string_view& text) {
  const char quote = text[0];
  std::string value;
  while (true) {
    const size_t close = text.find(quote, 1);
    if (close == text.npos) return std::nullopt;
    absl::StrAppend(&value, text.substr(1, close - 1));
    text.remove_prefix(close + 1);
    if (text.empty() || text[0] != quote) return value;
    value += quote;
  }
}

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> SplitSettings(absl::string_view text, absl::string_view separators,
                                         std::vector<Setting>& settings, absl::string_view* stray) {
  const std::string terminators = absl::StrCat(separators, "\r\n");
  const std::string between = absl::StrCat(terminators, kGap);
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  while (!(text = Skip(text, between)).empty()) {
    if (!StartsSetting(text)) {
      if (stray != nullptr) *stray = LeadingKey(text);
      return absl::StrCat("expected key=value but found ",
                          Quoted(text.substr(0, text.find_first_of(terminators))));
    }
    Setting setting{.key = absl::AsciiStrToLower(Skip(LeadingKey(text), "-"))};
    std::replace(setting.key.begin(), setting.key.end(), '-', '_');
    text.remove_prefix(text.find('=') + 1);
    const absl::string_view value = Skip(text, " \t");
    if (absl::StartsWith(value, "'") || absl::StartsWith(value, "\"")) {
      text = value;
      const std::optional<std::string> unquoted = TakeQuotedValue(text);
      if (!unquoted) return absl::StrCat("the value of ", setting.key, " has no closing quote");
      if (!text.empty() && !absl::StrContains(between, text[0])) {
        return absl::StrCat("the quoted value of ", setting.key, " is followed by ", Quoted(text));
      }
      setting.value = *unquoted;
    } else {
      setting.value = TakeBareValue(text, terminators);
    }
    settings.push_back(std::move(setting));
  }
  return std::nullopt;
}

std::string FormatSetting(absl::string_view key, absl::string_view value) {
  if (value.find_first_of(" \t\r\n:,;#'\"") == value.npos) return absl::StrCat(key, "=", value);
  return absl::StrCat(key, "='", absl::StrReplaceAll(value, {{"'", "''"}}), "'");
}

std::string NearestSpelling(absl::string_view word, const std::vector<std::string>& candidates) {
  const std::string typed = absl::AsciiStrToLower(word.substr(0, kLongestShown));
  const auto cost = [&](const std::string& candidate) {
    // An abbreviation is as near as a slip of the finger.
    if (typed.size() > 2 && absl::StartsWith(candidate, typed)) return size_t{typed != candidate};
    return EditDistance(typed, candidate);
  };
  return *std::min_element(candidates.begin(), candidates.end(),
                           [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
}

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, kLongestShown)),
                      text.size() > kLongestShown ? "..." : "", "\"");
}

}  // namespace cudaguard
