// Range checks of the calls that move or annotate managed memory.
#pragma once

#include <cstdint>

namespace cudaguard {

// The driver refuses a range that is freed or too long, but our quarantine and redzones hide both
// from it. Returns whether the call is to be made. 0 bytes stand for the whole allocation.
bool CheckManagedRange(const char* api, uint64_t address, uint64_t bytes);

}  // namespace cudaguard
