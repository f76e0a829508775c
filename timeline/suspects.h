// Finds, in every context's timeline, the launches that may have done some damage. Thread-safe.
#pragma once

#include "timeline/timeline.h"

namespace cudaguard {

// The launches that may have been running, after the few before them.
Suspects SuspectsOfFault();

// Only launches without checks can damage a canary. None of these is marked as a candidate yet.
Suspects UninstrumentedSince(Sequence sequence);
// The point up to which all such launches have finished.
Sequence UninstrumentedFinishedUpTo();

}  // namespace cudaguard
