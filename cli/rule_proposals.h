// --gen-suppressions.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "report/records.h"

namespace cudaguard {

// Sets `path` to the flag's value, which is empty for stdout.
Flag GenerateSuppressionsFlag(std::optional<std::string>& path);

// Throws the InputError that ProposeRules would for `path`, so that no run is wasted.
void CheckRulesFile(const std::string& path);

// Prints rules that accept the report's findings, or adds those that the file at `path` lacks.
// Processes can share the file. Throws InputError.
void ProposeRules(const MergedReport& report, const std::string& path);

}  // namespace cudaguard
