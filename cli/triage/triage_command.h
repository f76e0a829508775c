// `cudaguard triage [options] -- COMMAND`
#pragma once

#include "cli/command.h"

namespace cudaguard {

Command TriageCommand();

}  // namespace cudaguard
