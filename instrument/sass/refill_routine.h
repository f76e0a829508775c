// The code that a site without a root tries first when its cache misses. It caches the live
// allocation or pool block around the address, or the page if the table has none. Anything else is
// left to the judge, whose registers and spill area it borrows.
#pragma once

#include "instrument/sass/judge_routine.h"

namespace cudaguard::instrument::sass {

// The caller spills the address itself, not its base. The Query's pair holds the byte offset to
// return to, and then this word.
constexpr int RefillRequest(const Query& query) {
  return query.first_root << 8 | static_cast<int>(query.access.size);
}

void WriteRefillRoutine(const RoutineSetting& setting, Assembler& out);

}  // namespace cudaguard::instrument::sass
