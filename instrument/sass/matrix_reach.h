// Writes the code that finds where an operand of a warpgroup product ends in shared memory.
//
// Its descriptor is two uniform registers. The first has the start and, from bit 16, the leading
// offset; the second has the stride and, in its top two bits, the swizzle. These have 14 bits and
// count 16 bytes. A swizzle moves bytes within their line of 128, so that line's start stands for
// the last byte.
#pragma once

#include "instrument/sass/accesses.h"
#include "instrument/sass/assembler.h"

namespace cudaguard::instrument::sass {

// Both leave the address in `result`, and need no other register.

// Right only if it leaves `applies` true, as it does for the usual swizzle of 128 bytes.
void WriteUsualReach(const Access& access, int result, int applies, Assembler& out);

// For any swizzle. The `spare` predicate is lost.
void WriteReach(const Access& access, int result, int spare, Assembler& out);

}  // namespace cudaguard::instrument::sass
