#include "cli/command.h"

#include <getopt.h>

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/input.h"
#include "base/settings_list.h"

namespace cudaguard {
namespace {

// What getopt_long returns for an operand, when told to keep the order.
constexpr int kOperand = 1;

int ArgumentRule(const Flag& flag) {
  if (flag.value == Flag::Value::kNone) return no_argument;
  return flag.value == Flag::Value::kOptional ? optional_argument : required_argument;
}

[[noreturn]] void RejectUnknown(const Command& command, const std::string& typed) {
  std::vector<std::string> names;
  for (const Flag& flag : command.flags) names.push_back("--" + flag.name);
  throw InputError(absl::StrCat("unknown option ", Quoted(typed), "; did you mean ",
                                NearestSpelling(typed, names), "?"));
}

// For a flag whose value is optional: whether the first of `rest` is that value, as in `--leaks 0`.
bool TakesNext(const Flag& flag, std::span<const std::string> rest) {
  if (rest.empty() || absl::StartsWith(rest[0], "-")) return false;
  if (std::ranges::count(flag.choices, rest[0]) > 0) return true;
  // A file to write, or the command? A wrong guess would overwrite a program.
  if (rest.size() > 1 && rest[1] == "--") {
    throw InputError(
        absl::StrCat("write --", flag.name, "=", rest[0], ", or put -- before the command"));
  }
  return false;
}

}  // namespace

Arguments ParseFlags(const Command& command, Arguments arguments) {
  std::map<std::string, const Flag*> flags;
  for (const Flag& flag : command.flags) {
    flags["--" + flag.name] = flags["--" + absl::StrReplaceAll(flag.name, {{"-", "_"}})] = &flag;
  }
  std::vector<option> table;
  for (const auto& [name, flag] : flags) table.push_back({name.c_str() + 2, ArgumentRule(*flag)});
  table.push_back({});
  arguments.insert(arguments.begin(), "cudaguard");
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());

  Arguments operands;
  const char* mode = command.operands == Command::Operands::kCommandLine ? "+:" : "-:";
  for (optind = 0;;) {
    const size_t at = std::max(optind, 1);
    const int found =
        getopt_long(static_cast<int>(argv.size()), argv.data(), mode, table.data(), nullptr);
    if (found == -1) break;
    if (found == kOperand) {
      operands.emplace_back(optarg);
      continue;
    }
    // Looked up as typed: an abbreviation would break as soon as a later flag shared it.
    const std::string typed = arguments[at].substr(0, arguments[at].find('='));
    const bool is_short = typed == "-h" || typed == "-q";
    const auto flag = flags.find(!is_short ? typed : typed == "-h" ? "--help" : "--quiet");
    if (flag == flags.end()) RejectUnknown(command, typed);
    std::string value = found == 0 && optarg != nullptr ? optarg : "";
    if (found == ':' || value == "--") throw InputError(typed + " needs a value");
    if (found == '?' && !is_short) throw InputError(typed + " takes no value");
    const bool is_bare = flag->second->value == Flag::Value::kOptional && optarg == nullptr;
    if (is_bare && TakesNext(*flag->second, std::span(arguments).subspan(optind)))
      value = arguments[optind++];
    flag->second->apply(value);
  }
  operands.insert(operands.end(), arguments.begin() + optind, arguments.end());
  return operands;
}

Flag ChoiceFlag(std::string name, std::vector<std::string> choices, std::string help,
                std::function<void(const std::string&)> apply) {
  const auto checked = [name, choices, apply = std::move(apply)](const std::string& value) {
    const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value));
    if (std::ranges::count(choices, word) == 0) {
      throw InputError(absl::StrCat("bad value ", Quoted(value), " for --", name,
                                    ": expected one of ", absl::StrJoin(choices, ", "),
                                    "; did you mean ", NearestSpelling(word, choices), "?"));
    }
    apply(word);
  };
  return {.name = std::move(name),
          .help = std::move(help),
          .apply = checked,
          .choices = std::move(choices)};
}

}  // namespace cudaguard
