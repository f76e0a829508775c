#pragma once

#include <string>

#include "stacks/stack_depot.h"

namespace cudaguard {

// Equal for stacks that name the same source lines, as the copies of one call in an unrolled loop
// do. For folding before a finding is made; it symbolises, so it is slow. It is finer than SiteOf,
// which must also hold across machines and so leaves out folders and the C library.
std::string SourceIdentity(StackId id);

}  // namespace cudaguard
