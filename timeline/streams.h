// The order of work across all contexts, which events can join. Thread-safe.
//
// Streams are given resolved (never null), and must not be capturing.
#pragma once

#include <cuda.h>

#include <vector>

#include "absl/functional/function_ref.h"
#include "timeline/timeline.h"

namespace cudaguard {

// Notes work other than a launch.
StreamPoint IssueWork(CUstream stream);
// Notes work through which the host or another stream can learn how far `stream` has got.
void IssueSignal(CUstream stream);
void ForgetStream(CUstream stream);

// Call when `event` is recorded, with what it then stands for.
void NoteEvent(CUevent event, const StreamClock& clock);
void NoteEvent(CUevent event, CUstream stream);
void NoteStreamWaits(CUstream stream, CUevent event);
void NoteContextWaits(CUevent event);
void ForgetEvent(CUevent event);

// What a wait that starts now would wait for.
StreamClock PendingWork(CUstream stream);
StreamClock PendingWork(CUevent event);
StreamClock PendingWork(CUcontext context);

// Visits, under a lock, the launches without checks that this shows to have finished.
void FinishWork(const StreamClock& clock, absl::FunctionRef<void(const Work&)> visit);

// A stream waits for a value in memory, so from now on any work may be ordered after any other.
void NoteUnseenWait();
bool AnyUnseenWait();
// See Timeline::NoteUnseenOrder.
void NoteUnseenOrder(CUstream stream);
// Another process can learn when the event has happened.
void NoteEventExported(CUevent event);
// Whether `earlier` is certain to be free to run at the same time as `later`, which is the newest
// work of its stream.
bool MayOverlap(StreamPoint earlier, StreamPoint later);

// Those that have been given work.
std::vector<CUcontext> BusyContexts();

}  // namespace cudaguard
