// Lists of key=value settings as people type them, in options and in suppression rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

struct Setting {
  std::string key;  // Lower case, with _ for -.
  std::string value;
  bool operator==(const Setting&) const = default;
};

// Appends the settings in `text` to `settings`, or returns what is wrong with it. A setting ends
// at one of `separators`, at a line's end, or where blanks, commas or semicolons lead up to the
// next `key=`. A value may stand in single or double quotes, within which that quote is doubled. If
// the fault is a word without a value, `stray` is set to it.
std::optional<std::string> SplitSettings(absl::string_view text, absl::string_view separators,
                                         std::vector<Setting>& settings,
                                         absl::string_view* stray = nullptr);

// `key=value`, quoted if SplitSettings needs that to read it back.
std::string FormatSetting(absl::string_view key, absl::string_view value);

// The one of `candidates`, which must not be empty, that takes the fewest edits to reach.
std::string NearestSpelling(absl::string_view word, const std::vector<std::string>& candidates);

// The user's `text` in quotes, shortened and on one line, for an error message.
std::string Quoted(absl::string_view text);

}  // namespace cudaguard
