// Finds work in different streams of a context that touches the same bytes in no order.
//
// It costs nothing until the program has a second stream. A suspicion is settled once the host has
// waited for both sides, by when a watched kernel has told what it touched. Thread-safe.
#pragma once

#include <span>

#include "calls/races/use_history.h"
#include "kernels/watches.h"
#include "timeline/timeline.h"

namespace cudaguard {

// The program has made a stream, in the current context.
void NoteNewStream();

// Whether the three below would look at work in that stream. If not, they may be left out.
bool FollowsStreamRaces(const StreamHandle& stream);

// Each comes just before the work is given to the driver. The first may add to `watches`.
void CheckLaunchOrder(const Work& launch, const StreamHandle& stream, Watches& watches);
void CheckCopyOrder(const Work& copy, const StreamHandle& stream);
void CheckOrder(std::span<PastUse> uses, const StreamHandle& stream);

// Whether the host may learn from memory, with no call, that the kernel has run.
bool MayTellHost(const Work& launch);
// Whether the kernel may wait for the host, or for a kernel that we cannot match it with.
bool MayWaitUnseen(const Work& launch);

// Call after each wait.
void SettleStreamRaces();

}  // namespace cudaguard
