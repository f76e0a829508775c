// Recognises how a function's threads synchronise, and whether the observer can follow that.
#pragma once

#include <cstdint>

#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

enum class Sync : uint8_t {
  kNone,
  kBlockBarrier,  // Of all the block's threads.
  kWarp,          // Any instruction with a warp mask, which is its last operand.
  kCommitCopies,
  kAwaitCopies,
  kOther,  // Such as a named barrier or an mbarrier.
};

Sync SyncOf(const Statement& statement, const Values& values);

// The Sample::checks that would accuse this function wrongly.
uint8_t DefeatedChecks(const Function& function, const Values& values);

}  // namespace cudaguard::instrument
