// What the command-line tool itself writes.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Both throw InputError if they cannot write it all, so that a cut-off result never passes.
void Print(absl::string_view text);
void WriteFile(const std::string& path, absl::string_view text);

// "cudaguard: LABEL: TEXT" on stderr, if there is one.
void PrintNote(absl::string_view label, absl::string_view text);

}  // namespace cudaguard
