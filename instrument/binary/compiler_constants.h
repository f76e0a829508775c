// Tells the compiler's own strings and tables from a program's variables.
#pragma once

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

// Such a one never changes, so each kernel may have a copy.
inline bool IsCompilerConstant(absl::string_view name) {
  return absl::StartsWith(name, "$str") || absl::StartsWith(name, "__unnamed_") ||
         absl::StartsWith(name, "__cudart_");
}

}  // namespace cudaguard::instrument
