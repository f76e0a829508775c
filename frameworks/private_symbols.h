// Finds what a framework's library does not export, through the symbol table that wheels keep.
#pragma once

#include "absl/strings/string_view.h"

namespace cudaguard {

// The address of the one symbol whose name contains `name`, in the loaded library whose path
// contains `library`. Null if there is none, or more than one. Reads the library's file.
void* FindPrivateSymbol(absl::string_view library, absl::string_view name);

}  // namespace cudaguard
