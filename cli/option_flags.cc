#include "cli/option_flags.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/input.h"
#include "report/output.h"

namespace cudaguard {

void Settings::Set(const std::string& key, const std::string& value) {
  if (const auto problem = SetOption(key, value, options_)) throw InputError(*problem);
  list_.push_back({key, value});
}

void Settings::InheritEnvironment() {
  const absl::string_view text = absl::NullSafeStringView(std::getenv(kOptionsVariable));
  if (const auto problem = ParseOptions(text, options_)) {
    throw InputError(absl::StrCat(kOptionsVariable, ": ", *problem));
  }
  const std::vector<Setting> own = std::exchange(list_, {});
  SplitSettings(text, kOptionSeparators, list_);
  for (const auto& [key, value] : own) Set(key, value);
}

bool Settings::Has(const std::string& key) const {
  return std::ranges::count(list_, key, &Setting::key) > 0;
}

std::string Settings::ForChildren() const {
  const std::vector<OptionSpec> table = OptionTable();
  return absl::StrJoin(list_, ":", [&](std::string* out, const Setting& setting) {
    const bool is_relative =
        std::ranges::find(table, setting.key, &OptionSpec::key)->placeholder == "PATH" &&
        !setting.value.empty() && setting.value[0] != '/';
    *out += FormatSetting(setting.key,
                          (is_relative ? LiteralPattern(AbsolutePath("")) : "") + setting.value);
  });
}

std::vector<Flag> OptionFlags(Settings& settings, const std::vector<std::string>& keys) {
  std::vector<Flag> flags;
  for (const OptionSpec& spec : OptionTable()) {
    if (!keys.empty() && std::ranges::count(keys, spec.key) == 0) continue;
    flags.push_back({
        .name = absl::StrReplaceAll(spec.key, {{"_", "-"}}),
        .placeholder = spec.placeholder,
        .help = spec.default_text.empty()
                    ? spec.help
                    : absl::StrCat(spec.help, " Default: ", spec.default_text, "."),
        .apply =
            [&settings, spec](const std::string& value) {
              settings.Set(spec.key, spec.is_switch && value.empty() ? "1" : value);
            },
        .value = spec.is_switch ? Flag::Value::kOptional : Flag::Value::kRequired,
        .choices = spec.choices,
    });
  }
  return flags;
}

std::string LiteralPattern(const std::string& path) {
  return absl::StrReplaceAll(path, {{"%", "%%"}});
}

}  // namespace cudaguard
