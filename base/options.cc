#include "base/options.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/process.h"
#include "base/settings_list.h"

namespace cudaguard {
namespace {

using Names = std::vector<std::string>;

// Sizes get added to addresses and to each other, so they stay far from wrapping.
constexpr uint64_t kLargestSize = uint64_t{1} << 46;
constexpr uint64_t kLargestAlignment = uint64_t{2} << 20;
constexpr double kMostSeconds = 1e6;

// In the order of each type's values.
Names Choices(bool) { return {"0", "1"}; }
Names Choices(Color) { return {"auto", "always", "never"}; }
Names Choices(FailOn) { return {"error", "warning"}; }
Names Choices(AllocatorMode) { return {"guarded", "native"}; }
Names Choices(MachineCode) { return {"auto", "all", "off"}; }
Names Choices(Sampling) { return {"sampled", "all", "off"}; }
Names Choices(Stacks) { return {"short", "full"}; }
Names Choices(GuardSide) { return {"end", "start"}; }
Names Choices(PoolMode) { return {"auto", "track", "split", "off"}; }

struct Syntax {
  const char* placeholder;
  const char* expected;
};
Syntax SyntaxOf(const std::string&) { return {"GLOB", "a glob"}; }
Syntax SyntaxOf(const Path&) { return {"PATH", "a path in which % starts %p, %r or %%"}; }
Syntax SyntaxOf(ByteSize) { return {"BYTES", "a size up to 64T, such as 4096, 64K or 1.5G"}; }
Syntax SyntaxOf(Alignment) { return {"BYTES", "0 or a power of two up to 2M, such as 16"}; }
Syntax SyntaxOf(Seconds) { return {"SECONDS", "a number of seconds from 0 to 1000000"}; }
Syntax SyntaxOf(Count) { return {"COUNT", "a whole number, 0 or more"}; }
Syntax SyntaxOf(ExitCode) { return {"STATUS", "a number from 0 to 255"}; }

bool Parse(absl::string_view text, std::string& value) {
  value = std::string(text);
  return true;
}

bool Parse(absl::string_view text, Path& value) {
  value.pattern = std::string(text);
  return !absl::StrContains(absl::StrReplaceAll(text, {{"%%", ""}, {"%p", ""}, {"%r", ""}}), '%');
}

bool Parse(absl::string_view text, ByteSize& value) {
  const std::optional<uint64_t> bytes = ParseByteSize(text);
  value.bytes = bytes.value_or(0);
  return bytes.has_value();
}

bool Parse(absl::string_view text, Alignment& value) {
  value.bytes = ParseByteSize(text).value_or(UINT64_MAX);
  return std::popcount(value.bytes) <= 1 && value.bytes <= kLargestAlignment;
}

bool Parse(absl::string_view text, Seconds& value) {
  absl::ConsumeSuffix(&text, "s");
  return absl::SimpleAtod(text, &value.count) && value.count >= 0 && value.count <= kMostSeconds;
}

bool Parse(absl::string_view text, Count& value) { return absl::SimpleAtoi(text, &value.value); }

bool Parse(absl::string_view text, ExitCode& value) {
  return absl::SimpleAtoi(text, &value.status) && value.status >= 0 && value.status <= 255;
}

template <typename T>
constexpr bool kHasChoices = std::is_enum_v<T> || std::is_same_v<T, bool>;

// Returns what was expected instead of `text`, if anything.
template <typename T>
std::optional<std::string> Assign(absl::string_view text, T& value) {
  if constexpr (kHasChoices<T>) {
    const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
    Names names = Choices(value);
    const size_t count = names.size();
    const std::string listed = absl::StrJoin(names, ", ");
    if (std::is_same_v<T, bool>)
      names.insert(names.end(), {"false", "true", "no", "yes", "off", "on"});
    const size_t index = std::find(names.begin(), names.end(), word) - names.begin();
    if (index == names.size()) {
      return absl::StrCat("one of ", listed, "; did you mean ", NearestSpelling(word, names), "?");
    }
    value = static_cast<T>(index % count);
  } else if (!Parse(text, value)) {
    return SyntaxOf(value).expected;
  }
  return std::nullopt;
}

template <typename T>
OptionSpec Describe(const char* key, const char* default_text, const char* help) {
  OptionSpec spec{key, default_text, help};
  if constexpr (kHasChoices<T>) {
    spec.choices = Choices(T{});
  } else {
    spec.placeholder = SyntaxOf(T{}).placeholder;
  }
  spec.is_switch = std::is_same_v<T, bool>;
  return spec;
}

std::string NearestKey(absl::string_view word) {
  Names keys;
  for (const OptionSpec& spec : OptionTable()) keys.push_back(spec.key);
  return NearestSpelling(word, keys);
}

Options ReadEnvironment() {
  Options options = DefaultOptions();
  const char* text = OwnVariable(kOptionsVariable);
  if (const auto problem = ParseOptions(text != nullptr ? text : "", options)) {
    ExitWithUsageError(absl::StrCat(kOptionsVariable, ": ", *problem));
  }
  // A debugger can show a kernel's guilty host frame only while the launch call is still running.
  if (options.halt_on_error && IsBeingDebugged()) options.sync_launches = true;
  return options;
}

}  // namespace

const Options& GetOptions() {
  static const Options* const options = new Options(ReadEnvironment());
  return *options;
}

Options DefaultOptions() {
  Options options;
  for (const OptionSpec& spec : OptionTable()) SetOption(spec.key, spec.default_text, options);
  return options;
}

std::optional<std::string> ParseOptions(absl::string_view text, Options& options) {
  std::vector<Setting> settings;
  absl::string_view stray;
  if (const auto problem = SplitSettings(text, kOptionSeparators, settings, &stray)) {
    // After a kernel glob, a stray word is more likely its unquoted rest than a key.
    const bool may_be_key =
        !stray.empty() && (settings.empty() || !absl::EndsWith(settings.back().key, "kernels"));
    if (may_be_key) return absl::StrCat(*problem, "; did you mean ", NearestKey(stray), "=VALUE?");
    return absl::StrCat(*problem, "; write options as in leaks=1:kernels='ns::f<a,b>*'");
  }
  for (const Setting& setting : settings) {
    if (auto problem = SetOption(setting.key, setting.value, options)) return problem;
  }
  return std::nullopt;
}

std::optional<std::string> SetOption(absl::string_view key, absl::string_view value,
                                     Options& options) {
  const auto assign = [&](auto& field) -> std::optional<std::string> {
    const std::optional<std::string> expected = Assign(value, field);
    if (!expected) return std::nullopt;
    return absl::StrCat("bad value ", Quoted(value), " for ", key, ": expected ", *expected);
  };
#define CUDAGUARD_OPTION(type, field, name, default_text, help) \
  if (key == (name)) return assign(options.field);
#include "base/options.inc"
#undef CUDAGUARD_OPTION
  return absl::StrCat("unknown option ", Quoted(key), "; did you mean ", NearestKey(key), "?");
}

std::optional<uint64_t> ParseByteSize(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view number = lower;
  int shift = 0;
  if (!absl::StartsWith(number, "0x")) {
    if (!absl::ConsumeSuffix(&number, "ib")) absl::ConsumeSuffix(&number, "b");
    const size_t unit =
        number.empty() ? number.npos : absl::string_view("kmgt").find(number.back());
    if (unit != number.npos) {
      shift = 10 * (static_cast<int>(unit) + 1);
      number.remove_suffix(1);
    }
  }
  double count = 0;
  if (!absl::SimpleAtod(number, &count) || (shift == 0 && count != std::floor(count))) {
    return std::nullopt;
  }
  const double bytes = std::ldexp(count, shift);
  if (!(bytes >= 0 && bytes <= kLargestSize)) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

std::string ExpandPath(const Path& path) {
  return absl::StrReplaceAll(
      path.pattern,
      {{"%%", "%"}, {"%p", absl::StrCat(getpid())}, {"%r", absl::StrCat(Rank().value_or(0))}});
}

std::vector<OptionSpec> OptionTable() {
  return {
#define CUDAGUARD_OPTION(type, field, key, default_text, help) \
  Describe<type>(key, default_text, help),
#include "base/options.inc"
#undef CUDAGUARD_OPTION
  };
}

}  // namespace cudaguard
