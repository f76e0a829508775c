#include "timeline/streams.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/coverage.h"
#include "base/immortal.h"

namespace cudaguard {
namespace {

std::atomic<bool> any_unseen_wait = false;

struct Events {
  Mutex mutex{LockRank::kLeaf};
  absl::flat_hash_map<CUevent, StreamClock> recorded ABSL_GUARDED_BY(mutex);
  absl::flat_hash_set<CUevent> exported ABSL_GUARDED_BY(mutex);
};

Timeline& TimelineOf(const StreamHandle& stream) { return stream.state->Part<Timeline>(); }

// Does nothing if the stream's context is gone.
void WithOwner(StreamId stream, absl::FunctionRef<void(Timeline&)> action) {
  const std::shared_ptr<const ContextState::List> all = ContextState::All();
  for (const std::shared_ptr<ContextState>& state : *all) {
    if (state->serial() == OwnerOf(stream)) action(state->Part<Timeline>());
  }
}

void Signal(const StreamClock& clock) {
  for (const StreamPoint& point : clock) {
    WithOwner(point.stream, [&](Timeline& timeline) { timeline.Signal(point); });
  }
}

}  // namespace

StreamPoint IssueWork(CUstream stream) {
  const StreamHandle handle(stream);
  return TimelineOf(handle).Issue(handle);
}

void IssueSignal(CUstream stream) {
  const StreamHandle handle(stream);
  Signal(TimelineOf(handle).IssueAndGetClock(handle));
}

void ForgetStream(CUstream stream) {
  const StreamHandle handle(stream);
  if (auto* timeline = handle.state->FindPart<Timeline>()) timeline->DestroyStream(handle);
}

void NoteEvent(CUevent event, const StreamClock& clock) {
  auto& events = Immortal<Events>();
  std::unique_lock lock(events.mutex);
  events.recorded[event] = clock;
  if (!events.exported.contains(event)) return;
  lock.unlock();
  Signal(clock);
}

void NoteEvent(CUevent event, CUstream stream) {
  const StreamHandle handle(stream);
  NoteEvent(event, TimelineOf(handle).IssueAndGetClock(handle));
}

void NoteStreamWaits(CUstream stream, CUevent event) {
  const StreamHandle handle(stream);
  const StreamClock clock = PendingWork(event);
  TimelineOf(handle).Wait(handle, clock);
  // One that we never saw recorded may be another process's, or a graph's.
  if (clock.empty()) TimelineOf(handle).NoteUnseenOrder();
}

// It binds streams that we have yet to see as well.
void NoteContextWaits(CUevent event) { Signal(PendingWork(event)); }

void ForgetEvent(CUevent event) {
  auto& events = Immortal<Events>();
  const std::lock_guard lock(events.mutex);
  events.recorded.erase(event);
  events.exported.erase(event);
}

StreamClock PendingWork(CUstream stream) {
  const StreamHandle handle(stream);
  return TimelineOf(handle).Pending(handle);
}

StreamClock PendingWork(CUevent event) {
  auto& events = Immortal<Events>();
  const std::lock_guard lock(events.mutex);
  const auto recorded = events.recorded.find(event);
  return recorded != events.recorded.end() ? recorded->second : StreamClock();
}

StreamClock PendingWork(CUcontext context) {
  const std::shared_ptr<ContextState> state = ContextState::Find(context);
  Timeline* timeline = state != nullptr ? state->FindPart<Timeline>() : nullptr;
  return timeline != nullptr ? timeline->Pending(context) : StreamClock();
}

void FinishWork(const StreamClock& clock, absl::FunctionRef<void(const Work&)> visit) {
  for (const StreamPoint& point : clock) {
    WithOwner(point.stream, [&](Timeline& timeline) { timeline.Finish(point, visit); });
  }
}

void NoteUnseenWait() {
  any_unseen_wait = true;
  ++GapCounter(Gap::kUnseenWait);
}

bool AnyUnseenWait() { return any_unseen_wait; }

void NoteUnseenOrder(CUstream stream) { TimelineOf(StreamHandle(stream)).NoteUnseenOrder(); }

void NoteEventExported(CUevent event) {
  Signal(PendingWork(event));
  auto& events = Immortal<Events>();
  const std::lock_guard lock(events.mutex);
  events.exported.insert(event);
}

bool MayOverlap(StreamPoint earlier, StreamPoint later) {
  if (any_unseen_wait) return false;
  bool pending = false, follows = true;
  WithOwner(later.stream,
            [&](Timeline& timeline) { follows = timeline.Follows(later.stream, earlier); });
  WithOwner(earlier.stream, [&](Timeline& timeline) { pending = timeline.IsPending(earlier); });
  return pending && !follows;
}

std::vector<CUcontext> BusyContexts() {
  std::vector<CUcontext> contexts;
  const std::shared_ptr<const ContextState::List> all = ContextState::All();
  for (const std::shared_ptr<ContextState>& state : *all) {
    if (state->FindPart<Timeline>() != nullptr) contexts.push_back(state->handle());
  }
  return contexts;
}

}  // namespace cudaguard
