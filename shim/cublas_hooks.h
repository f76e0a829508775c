// Checks each cuBLAS and cuBLASLt call in the routine table before it is forwarded.
#pragma once

#include "absl/strings/string_view.h"

namespace cudaguard {

// What to call in place of `real`, or null if `name` is not in the table.
void* WrapCublas(absl::string_view name, void* real);

}  // namespace cudaguard
