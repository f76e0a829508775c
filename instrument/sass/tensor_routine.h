// The code that a tensor copy runs when it meets a map that it has not yet approved.
//
// A map that lies wholly in its live allocation is approved: the site's cache gets the lower half
// of the map's address. With any other, each box goes on to the judge, for which this leaves the
// tensor's start at kAddressSpill and the box's end at kEndSpill. Of a box with steps, or of
// im2col, only the first element is measured, so it also counts as an access to unknown memory.
#pragma once

#include "instrument/sass/judge_routine.h"

namespace cudaguard::instrument::sass {

// In the site's cache. The first is the word that a kernel sets as it starts. The second is set
// even if the map is not approved.
inline constexpr int kApprovedMap = 12, kBoxBytes = 8;

// Many sites have the same map, so a thread has this many more caches, for those it approved last.
inline constexpr int kRecentMaps = 4;

// It is called as the refill routine is, with the map's address at kAddressSpill and the box's
// corner from kCornerSpill on.
void WriteTensorRoutine(const RoutineSetting& setting, Assembler& out);

}  // namespace cudaguard::instrument::sass
