// Ranges that are made and unmade piecewise: the program's own mappings, and graphs' memory.
#pragma once

#include <cstdint>
#include <memory>

#include "shadow/allocation.h"

namespace cudaguard {

// Adjacent mappings become one range, as a kernel may run across them.
void TrackMapping(uint64_t address, uint64_t size, const char* api);
// The range counts as freed until it is mapped again or its addresses are given back.
void TrackUnmapping(uint64_t address, uint64_t size);
void TrackAddressFree(uint64_t address, uint64_t size);

// Bounds only, for as long as the result is held. Nodes whose lifetimes do not overlap may share
// addresses, and then share one range.
std::shared_ptr<const Allocation> TrackGraphMemory(uint64_t address, uint64_t size,
                                                   const char* api);

}  // namespace cudaguard
