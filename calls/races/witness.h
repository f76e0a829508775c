// Decides from what two unordered uses touched whether they race. Sharing an allocation is not
// enough: streams may work on its halves or columns. Pure.
#pragma once

#include <optional>

#include "calls/races/use_history.h"
#include "instrument/device/abi.h"

namespace cudaguard {

// One byte that both touch, and how each does.
struct Witness {
  struct Side {
    bool writes = false;
    uint32_t site = instrument::kNoSite;  // As in Touches.
  };
  uint64_t address = 0;
  Side earlier, later;
};

// The touches count only with Evidence::kTouches.
std::optional<Witness> FindWitness(const PastUse& earlier, instrument::Touches earlier_touches,
                                   const PastUse& later, instrument::Touches later_touches);

}  // namespace cudaguard
