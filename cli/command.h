// A subcommand and its flags, as data. Parsing, --help, the man page and shell completion all
// derive from it; a new subcommand is one function here and one line in main.cc.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace cudaguard {

using Arguments = std::vector<std::string>;

struct Flag {
  enum class Value : uint8_t { kRequired, kOptional, kNone };

  std::string name;         // Without dashes in front; users may type _ for -.
  std::string placeholder;  // Such as "PATH"; empty if there are choices.
  std::string help;         // Empty to keep the flag out of the help.
  // Called in command-line order, with "" for no value. Throws InputError.
  std::function<void(const std::string&)> apply;
  Value value = Value::kRequired;
  std::vector<std::string> choices;
};

struct Command {
  enum class Operands : uint8_t { kFiles, kCommandLine };  // A command line ends the flags.

  std::string name;  // Empty for the launcher itself.
  std::string usage;
  std::string summary;
  std::vector<Flag> flags;
  // Returns the exit status. Throws InputError.
  std::function<int(const Arguments& operands)> run;
  Operands operands = Operands::kFiles;
};

Command RunCommand();
Command ReportCommand();
Command DoctorCommand();
Command TriageCommand();
Command SelftestCommand();

// Applies the flags among `arguments` and returns the operands. Throws InputError.
Arguments ParseFlags(const Command& command, Arguments arguments);

// A flag that takes one of `choices` in any letter case, and passes it on in lower case.
Flag ChoiceFlag(std::string name, std::vector<std::string> choices, std::string help,
                std::function<void(const std::string&)> apply);

}  // namespace cudaguard
