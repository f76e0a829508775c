// The help texts, all derived from the commands' flags and the options table.
#pragma once

#include <string>

#include "cli/command.h"

namespace cudaguard {

std::string RenderHelp(const Command& command);

}  // namespace cudaguard
