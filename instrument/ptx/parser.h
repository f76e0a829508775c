#pragma once

#include "absl/strings/string_view.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// Knows the grammar but not the opcodes, so new instructions parse too. The result points into
// `text`. Throws Unsupported.
Module Parse(absl::string_view text);

}  // namespace cudaguard::instrument
