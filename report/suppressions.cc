#include "report/suppressions.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input.h"
#include "base/options.h"
#include "report/identity.h"

namespace cudaguard {
namespace {

constexpr uint64_t kSmallestProposedPad = 256;
// The farthest that a library is known to over-read; proposed when a fault has no address.
constexpr uint64_t kPadForUnknownReach = uint64_t{64} << 10;
constexpr uint64_t kLargestProposedPad = uint64_t{64} << 20;

constexpr std::array kKindsOfAccess = {
    NameOf(Kind::kOutOfBoundsRead),   NameOf(Kind::kOutOfBoundsWrite), NameOf(Kind::kUseAfterFree),
    NameOf(Kind::kSharedOutOfBounds), NameOf(Kind::kLocalOutOfBounds), NameOf(Kind::kMisaligned),
    NameOf(Kind::kWildPointer)};

std::vector<std::string> Keys() {
  return {"kind", "api",  "operand", "kernel", "caller", "function",
          "file", "line", "module",  "offset", "pad"};
}

bool IsAboutFinding(const Setting& condition) {
  return condition.key == "kind" || condition.key == "api" || condition.key == "operand" ||
         condition.key == "kernel";
}
bool IsAboutAnyFrame(const Setting& condition) {
  return !IsAboutFinding(condition) && condition.key != "caller";
}

// A name matches with or without its return type, template arguments and parameters.
bool NameMatches(const std::string& glob, const std::string& name) {
  const std::string stable = StableName(name);
  return GlobMatches(glob, name) || GlobMatches(glob, stable) ||
         std::ranges::any_of(std::array{"$(*", "$<*", "void $(*", "void $<*"},
                             [&](const char* form) {
                               return GlobMatches(absl::StrReplaceAll(form, {{"$", glob}}), stable);
                             });
}

// A path matches from any of its folders on.
bool PathMatches(const std::string& glob, const std::string& path) {
  return !path.empty() && (GlobMatches(glob, path) || GlobMatches("*/" + glob, path));
}

bool FrameMeets(const Frame& frame, const Setting& condition) {
  const auto& [key, glob] = condition;
  if (key == "file") return PathMatches(glob, frame.file);
  if (key == "module") return PathMatches(glob, frame.module);
  if (key == "line") return GlobMatches(glob, absl::StrCat(frame.line));
  if (key == "offset") return GlobMatches(glob, absl::StrFormat("%#x", frame.offset));
  return NameMatches(glob, frame.function);
}

bool FindingMeets(const Finding& finding, const Setting& condition) {
  const auto& [key, glob] = condition;
  if (key == "kind") return GlobMatches(glob, NameOf(finding.kind));
  if (key == "api") return GlobMatches(glob, finding.api);
  if (key == "operand") return GlobMatches(glob, finding.operand);
  return finding.kernel && NameMatches(glob, finding.kernel->name);
}

bool StackMeets(const Stack& stack, const Frame* caller, const std::vector<Setting>& conditions) {
  const auto meets_all = [&](const Frame& frame) {
    return std::ranges::all_of(
        conditions, [&](const Setting& c) { return !IsAboutAnyFrame(c) || FrameMeets(frame, c); });
  };
  return std::ranges::all_of(conditions,
                             [&](const Setting& c) {
                               return c.key != "caller" ||
                                      (caller != nullptr && FrameMeets(*caller, c));
                             }) &&
         (std::ranges::none_of(conditions, IsAboutAnyFrame) ||
          std::ranges::any_of(stack, meets_all));
}

// Returns what is wrong with `setting`, if anything.
std::optional<std::string> AddToRule(Setting setting, Rule& rule) {
  const std::vector<std::string> keys = Keys();
  if (std::ranges::count(keys, setting.key) == 0) {
    return absl::StrCat("unknown key ", Quoted(setting.key), "; did you mean ",
                        NearestSpelling(setting.key, keys), "?");
  }
  if (setting.value.empty()) return absl::StrCat(setting.key, " has no value");
  if (std::ranges::count(rule.conditions, setting.key, &Setting::key) > 0) {
    return absl::StrCat(setting.key, " appears twice; put each rule on a line of its own");
  }
  if (setting.key == "pad") {
    rule.pad = ParseByteSize(setting.value);
    if (rule.pad) return std::nullopt;
    return absl::StrCat("bad value ", Quoted(setting.value),
                        " for pad: expected a size such as 256 or 64K");
  }
  if (setting.key == "kind" || setting.key == "offset") absl::AsciiStrToLower(&setting.value);
  if (setting.key == "kind" && std::ranges::none_of(kKindNames, [&](const char* name) {
        return GlobMatches(setting.value, name);
      })) {
    return absl::StrCat("unknown kind ", Quoted(setting.value), "; did you mean ",
                        NearestSpelling(setting.value, {kKindNames.begin(), kKindNames.end()}),
                        "?");
  }
  rule.conditions.push_back(std::move(setting));
  return std::nullopt;
}

std::optional<std::string> ParseLine(absl::string_view line, Rule& rule) {
  std::vector<Setting> settings;
  // The sanitizers' files say key:glob, and their users will type that here.
  std::string text(line);
  if (const size_t colon = text.find_first_of(":="); colon != text.npos) text[colon] = '=';
  if (auto problem = SplitSettings(text, "", settings)) return problem;
  if (settings.size() == 1 && settings[0].key == "version") {
    if (settings[0].value == "1") return std::nullopt;
    return absl::StrCat("this cudaguard reads version 1, not ", Quoted(settings[0].value));
  }
  for (Setting& setting : settings) {
    if (auto problem = AddToRule(std::move(setting), rule)) return problem;
  }
  if (rule.pad &&
      (rule.conditions.empty() || std::ranges::any_of(rule.conditions, IsAboutFinding))) {
    return "a pad rule names where memory is allocated, by caller, function, file, line, module or "
           "offset";
  }
  return std::nullopt;
}

// A # starts a comment at the start of a line or after a blank, outside quotes.
absl::string_view WithoutComment(absl::string_view line) {
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (quote != 0 ? line[i] == quote : line[i] == '\'' || line[i] == '"')
      quote = quote != 0 ? 0 : line[i];
    if (quote == 0 && line[i] == '#' && (i == 0 || absl::ascii_isblank(line[i - 1])))
      return line.substr(0, i);
  }
  return line;
}

void Require(Rule& rule, const char* key, absl::string_view text) {
  std::string glob(text);
  std::ranges::replace_if(glob, absl::ascii_iscntrl, '?');
  if (!glob.empty()) rule.conditions.push_back({key, std::move(glob)});
}

void RequireFrame(Rule& rule, const Frame* frame) {
  if (frame == nullptr) return;
  Require(rule, "caller", StableName(frame->function));
  Require(rule, "file", BaseName(frame->file));
  if (frame->file.empty()) Require(rule, "module", BaseName(frame->module));
  if (frame->function.empty() && frame->offset != 0)
    Require(rule, "offset", absl::StrFormat("%#x", frame->offset));
}

// How far past the end of its allocation the access reaches; 0 if padding would not help.
uint64_t Overreach(const Finding& finding) {
  const bool overruns =
      finding.kind == Kind::kOutOfBoundsRead || finding.kind == Kind::kOutOfBoundsWrite;
  if (!overruns || !finding.access || !finding.allocation || finding.access->offset < 0) return 0;
  uint64_t end = 0;
  if (__builtin_add_overflow(finding.access->offset, finding.access->size, &end)) return 0;
  return end - std::min(end, finding.allocation->size);
}

}  // namespace

bool Rule::Suppresses(const Finding& finding) const {
  if (pad || !std::ranges::all_of(conditions, [&](const Setting& c) {
        return !IsAboutFinding(c) || FindingMeets(finding, c);
      })) {
    return false;
  }
  const auto meets = [&](const Stack& stack) {
    return StackMeets(stack, GuiltyFrame(finding), conditions);
  };
  if (meets(GuiltyStack(finding))) return true;
  const auto& kernel = finding.kernel;
  return kernel &&
         (meets(kernel->device_stack) || meets({{kernel->name, kernel->file, kernel->line}}));
}

bool Rule::MaySuppressInKernel(const std::string& name) const {
  return !pad && std::ranges::all_of(conditions, [&](const Setting& condition) {
    const auto matches = [&](const char* kind) { return GlobMatches(condition.value, kind); };
    if (condition.key == "kind") return std::ranges::any_of(kKindsOfAccess, matches);
    return condition.key != "kernel" || NameMatches(condition.value, name);
  });
}

bool Rule::Pads(const Stack& allocation_stack) const {
  return pad && StackMeets(allocation_stack, ProgramFrame(allocation_stack), conditions);
}

std::vector<Rule> ParseRules(absl::string_view text, absl::string_view path) {
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "<")) {
    throw InputError(
        path, 1,
        "this is XML, as compute-sanitizer takes; --gen-suppressions writes rules for cudaguard");
  }
  std::vector<Rule> rules;
  size_t number = 0;
  const std::string unified = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  for (absl::string_view line : absl::StrSplit(unified, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(WithoutComment(line));
    Rule rule;
    if (const auto problem = ParseLine(line, rule)) throw InputError(path, number, *problem);
    if (rule.conditions.empty()) continue;
    rule.source = absl::StrCat(path, ":", number, ": ", line);
    rules.push_back(std::move(rule));
  }
  return rules;
}

std::vector<Rule> ReadRules(const std::string& path) {
  return ParseRules(ReadTextFile(path, kLargestRuleFile), path);
}

Rule RuleToSuppress(const Finding& finding) {
  Rule rule;
  Require(rule, "kind", NameOf(finding.kind));
  Require(rule, "api", finding.api);
  Require(rule, "operand", finding.operand);
  if (finding.kernel) Require(rule, "kernel", StableName(finding.kernel->name));
  RequireFrame(rule, GuiltyFrame(finding));
  return rule;
}

uint64_t PadForOverrun(uint64_t bytes) {
  return std::bit_ceil(std::clamp(bytes, kSmallestProposedPad, uint64_t{1} << 63));
}

std::vector<Rule> RulesToPad(const Finding& finding, uint64_t furthest_overrun) {
  std::vector<Rule> rules;
  const auto propose = [&](const AllocationInfo& allocation, uint64_t bytes) {
    Rule rule{.pad = PadForOverrun(bytes)};
    RequireFrame(rule, ProgramFrame(allocation.stack));
    if (!rule.conditions.empty() && !allocation.freed) rules.push_back(std::move(rule));
  };
  if (const uint64_t bytes = Overreach(finding); bytes > 0 && bytes <= kLargestProposedPad) {
    propose(*finding.allocation, std::clamp(furthest_overrun, bytes, kLargestProposedPad));
  } else if (finding.kind == Kind::kDeviceFault) {
    if (finding.allocation) propose(*finding.allocation, kPadForUnknownReach);
    for (const AllocationInfo& argument : finding.arguments) propose(argument, kPadForUnknownReach);
  }
  return rules;
}

std::string FormatRule(const Rule& rule) {
  std::vector<std::string> parts;
  if (rule.pad) parts.push_back(absl::StrCat("pad=", *rule.pad));
  for (const auto& [key, glob] : rule.conditions) parts.push_back(FormatSetting(key, glob));
  return absl::StrJoin(parts, " ");
}

bool GlobMatches(absl::string_view glob, absl::string_view text) {
  const std::string pattern = absl::StrReplaceAll(glob, {{"\\", "\\\\"}, {"[", "\\["}});
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

}  // namespace cudaguard
