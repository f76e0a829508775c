// The help texts, all derived from the commands' flags and the options table.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace cudaguard {

// Lists every command, the launcher first.
using CommandList = std::vector<Command> (*)();

std::string RenderHelp(const Command& command, CommandList all);
Command ManualCommand(CommandList all);

}  // namespace cudaguard
