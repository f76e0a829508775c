#include "cli/manual.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/input.h"
#include "base/options.h"
#include "cli/console.h"

namespace cudaguard {
namespace {

constexpr size_t kHelpIndent = 30, kHelpWidth = 100;

constexpr char kOptionSyntax[] =
    "Options are key=value, separated by : or , as in json=out.%p.jsonl:leaks=1. Quote a value "
    "that holds a separator, as in kernels='ns::f<a,b>*', and double a quote inside it. The last "
    "of a repeated key wins. In a path, %p is the process id, %r the MPI, Slurm or torchrun rank "
    "(0 without one) and %% a percent sign. Sizes take K, M, G or T, as powers of 1024. An unknown "
    "key or a bad value ends the process with status 2.";
constexpr char kExitStatus[] =
    "The command's own status if it failed. Otherwise 86, or --exitcode, if a process had an error "
    "or died with work unchecked, and 0 if none did. 2 for a bad option or input file, 126 or 127 "
    "if the command cannot be run.";

std::string Wrap(absl::string_view text, size_t indent) {
  std::string wrapped;
  size_t column = indent;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= kHelpWidth;
      wrapped += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    absl::StrAppend(&wrapped, word);
    column += word.size();
  }
  return wrapped + '\n';
}

std::string Row(const std::string& label, absl::string_view text) {
  const std::string gap = label.size() + 4 <= kHelpIndent
                              ? std::string(kHelpIndent - label.size() - 2, ' ')
                              : "\n" + std::string(kHelpIndent, ' ');
  return absl::StrCat("  ", label, gap, Wrap(text, kHelpIndent));
}

std::vector<Flag> ListedFlags(const Command& command) {
  std::vector<Flag> flags = command.flags;
  std::erase_if(flags, [](const Flag& flag) { return flag.help.empty(); });
  return flags;
}

std::string Synopsis(const Flag& flag) {
  const std::string value =
      flag.choices.empty() ? flag.placeholder : absl::StrJoin(flag.choices, "|");
  if (flag.value == Flag::Value::kNone) return "--" + flag.name;
  return flag.value == Flag::Value::kOptional ? absl::StrCat("--", flag.name, "[=", value, "]")
                                              : absl::StrCat("--", flag.name, "=", value);
}

std::string Synopsis(const Command& command) {
  return absl::StrCat("cudaguard ", command.name, command.name.empty() ? "" : " ", command.usage);
}

std::string Roff(absl::string_view text) {
  return absl::StrCat(
      "\\&", absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}}), "\n");
}

std::string RenderManPage(const std::vector<Command>& commands) {
  std::string page = ".TH CUDAGUARD 1 \"\" \"cudaguard " CUDAGUARD_VERSION
                     "\"\n.nh\n.ad l\n.SH NAME\n"
                     "cudaguard \\- find bad GPU memory accesses in CUDA programs\n.SH SYNOPSIS\n";
  for (const Command& command : commands) absl::StrAppend(&page, Roff(Synopsis(command)), ".br\n");
  page += ".SH DESCRIPTION\n";
  for (const Command& command : commands) {
    absl::StrAppend(&page, ".SS\n", Roff(Synopsis(command)), Roff(command.summary));
    for (const Flag& flag : ListedFlags(command))
      absl::StrAppend(&page, ".TP\n.B ", Roff(Synopsis(flag)), Roff(flag.help));
  }
  return absl::StrCat(page, ".SH ENVIRONMENT\n.TP\n.B ", kOptionsVariable, "\n",
                      Roff(kOptionSyntax), ".SH EXIT STATUS\n", Roff(kExitStatus));
}

std::string RenderBashCompletion(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string flags, choices;
  for (const Command& command : commands) {
    if (!command.name.empty()) names.push_back(command.name);
    std::string words;
    for (const Flag& flag : ListedFlags(command)) {
      absl::StrAppend(&words, "--", flag.name, " ");
      if (flag.choices.empty() || flag.value != Flag::Value::kRequired) continue;
      absl::StrAppendFormat(&choices, "    %s:--%s) words='%s' ;;\n", command.name, flag.name,
                            absl::StrJoin(flag.choices, " "));
    }
    absl::StrAppendFormat(&flags, "      '%s') words='%s--help' ;;\n", command.name, words);
  }
  return absl::StrFormat(R"sh(_cudaguard() {
  local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} command='' words=''
  COMPREPLY=()
  [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]] && return
  [[ ' %1$s ' == *" ${COMP_WORDS[1]} "* ]] && command=${COMP_WORDS[1]}
  [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $word == = ]] && word=''
  ((COMP_CWORD == 1)) && words='%1$s'
  case $command:$flag in
%2$s  esac
  if [[ $word == -* ]]; then
    case $command in
%3$s    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -o bashdefault -F _cudaguard cudaguard
)sh",
                         absl::StrJoin(names, " "), choices, flags);
}

std::string RenderOptionsPage() {
  const auto cell = [](absl::string_view text) {
    return absl::StrReplaceAll(text, {{"|", "\\|"}});
  };
  std::string page = absl::StrCat(
      "# Options\n\n<!-- Written by `cudaguard manual --format=markdown` from base/options.inc. "
      "-->\n\n"
      "Set options in `CUDAGUARD_OPTIONS`, or give them to the launcher as flags, which "
      "win:\n\n```sh\n"
      "CUDAGUARD_OPTIONS=json=out.%p.jsonl:halt_on_error=1 LD_PRELOAD=libcudaguard.so ./app\n"
      "cudaguard --json=out.%p.jsonl --halt-on-error -- ./app\n```\n\n",
      Wrap(absl::StrReplaceAll(kOptionSyntax, {{"<", "\\<"}, {"*", "\\*"}}), 0),
      "\n| Option | Value | Default | Meaning |\n|---|---|---|---|\n");
  for (const OptionSpec& spec : OptionTable()) {
    absl::StrAppendFormat(
        &page, "| `%s` | %s | %s | %s |\n", spec.key,
        spec.choices.empty() ? spec.placeholder : "`" + absl::StrJoin(spec.choices, "`, `") + "`",
        spec.default_text.empty() ? "" : "`" + spec.default_text + "`", cell(spec.help));
  }
  return page;
}

}  // namespace

std::string RenderHelp(const Command& command, CommandList all) {
  std::string help = absl::StrCat("Usage: ", Synopsis(command), "\n\n", Wrap(command.summary, 0));
  if (command.name.empty()) {
    help += "\nOther commands, each with its own --help:\n";
    for (const Command& other : all())
      help += other.name.empty() ? "" : Row("cudaguard " + other.name, other.summary);
  }
  help += "\nOptions:\n";
  for (const Flag& flag : ListedFlags(command)) help += Row(Synopsis(flag), flag.help);
  if (!command.name.empty()) return help;
  return absl::StrCat(help, "\n", kOptionsVariable,
                      " takes the same options, with _ for -; flags win.\n", Wrap(kOptionSyntax, 0),
                      "\nExit status:\n", Wrap(kExitStatus, 0));
}

Command ManualCommand(CommandList all) {
  const auto format = std::make_shared<std::string>("man");
  return {
      .name = "manual",
      .usage = "[--format=FORMAT]",
      .summary = "Print the man page, the bash completion script or the table of options.",
      .flags = {ChoiceFlag("format", {"man", "bash", "markdown"}, "Which of them. Default: man.",
                           [format](const std::string& value) { *format = value; })},
      .run = [format, all](const Arguments& operands) {
        if (!operands.empty()) throw InputError("manual takes only --format");
        Print(*format == "man"    ? RenderManPage(all())
              : *format == "bash" ? RenderBashCompletion(all())
                                  : RenderOptionsPage());
        return 0;
      }};
}

}  // namespace cudaguard
