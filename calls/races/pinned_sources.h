// Finds pinned buffers that the host refills or frees while a copy of them is in flight.
//
// The host's writes cannot be seen, but their effect can: a sample of the source is hashed when the
// copy is issued, and again before the host can know that it is done. Thread-safe.
#pragma once

#include "shadow/allocation.h"
#include "timeline/timeline.h"

namespace cudaguard {

// Call before an asynchronous copy is issued, with its uses located.
void NotePinnedCopy(const Work& copy, const StreamHandle& stream);

// Call before any work that may write to host memory, which may then change for that reason.
void NoteDeviceMayWrite(const Work& work, const StreamHandle& stream);

// Call before the host waits for `pending`.
void CheckPinnedSources(const StreamClock& pending);

// Call before pinned or registered memory is given up.
void CheckNoCopyInFlight(const Allocation& allocation, const char* api, StackId stack);

}  // namespace cudaguard
