// Suppression files: one rule a line, each a list of conditions. docs/ci.md has the syntax.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/settings_list.h"
#include "report/finding.h"

namespace cudaguard {

inline constexpr uint64_t kLargestRuleFile = uint64_t{4} << 20;

struct Rule {
  std::vector<Setting> conditions;  // Each value is a glob.
  // With a pad, the rule matches the stack of an allocation rather than a finding.
  std::optional<uint64_t> pad;
  std::string source;  // "FILE:LINE: TEXT"

  bool Suppresses(const Finding& finding) const;
  // Whether that could hold for some finding in the kernel of this name.
  bool MaySuppressInKernel(const std::string& name) const;
  bool Pads(const Stack& allocation_stack) const;
};

// Both throw InputError.
std::vector<Rule> ParseRules(absl::string_view text, absl::string_view path);
std::vector<Rule> ReadRules(const std::string& path);

// The narrowest rule that matches `finding` in later builds too.
Rule RuleToSuppress(const Finding& finding);

// Rules that would keep the access in `finding` from meeting a guard. They name no line, so that
// they survive edits.
std::vector<Rule> RulesToPad(const Finding& finding, uint64_t furthest_overrun = 0);

// The padding that is given for an overrun of `bytes`, with room for it to vary.
uint64_t PadForOverrun(uint64_t bytes);

std::string FormatRule(const Rule& rule);

// `*` matches any text and `?` one character; all else, such as the brackets in `operator[]`, is
// literal.
bool GlobMatches(absl::string_view glob, absl::string_view text);

}  // namespace cudaguard
