#pragma once

#include <string>

#include "report/stack_depot.h"

namespace cudaguard {

// Equal for stacks that name the same source lines, as the copies of one call in an unrolled loop
// do. It symbolises, so it is slow.
std::string SourceIdentity(StackId id);

}  // namespace cudaguard
