#include "timeline/flight_recorder.h"

#include <algorithm>
#include <set>

#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/thread_id.h"

namespace cudaguard {
namespace {

constexpr size_t kMostDestroyedStreams = 256;
constexpr uint64_t kLaunchesOfHistory = 4;
// A second stream may yet appear, and this many breadcrumbs cost only milliseconds.
constexpr uint64_t kEagerLaunches = 1000;

}  // namespace

FlightRecorder::StreamKey FlightRecorder::KeyOf(CUstream stream, CUcontext current) {
  if (stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) return {stream, nullptr, 0};
  return {stream, current != nullptr ? current : CurrentContext(),
          stream == CU_STREAM_PER_THREAD ? ThreadId() : 0};
}

StreamId FlightRecorder::IdOf(CUstream stream, CUcontext current) {
  const auto [entry, added] = ids_.try_emplace(KeyOf(stream, current));
  if (!added) return entry->second;
  CUcontext context = std::get<CUcontext>(entry->first);
  unsigned flags = 0;
  if (context == nullptr) {
    CUDAGUARD_DRIVER(cuStreamGetCtx)(stream, &context);
    CUDAGUARD_DRIVER(cuStreamGetFlags)(stream, &flags);
  }
  StreamKind kind =
      (flags & CU_STREAM_NON_BLOCKING) != 0 ? StreamKind::kNonBlocking : StreamKind::kBlocking;
  if (stream == CU_STREAM_LEGACY) kind = StreamKind::kLegacy;
  entry->second = order_.Add(context, kind);
  trails_[entry->second].context = context;
  return entry->second;
}

StreamPoint FlightRecorder::Append(CUstream stream, CUcontext current) {
  const StreamPoint point{IdOf(stream, current), NextSequence()};
  order_.Issue(point.stream, point.sequence);
  return point;
}

void FlightRecorder::MarkAndUnlock(Trail& trail, CUstream stream, std::unique_lock<Mutex> lock) {
  if (!trail.breadcrumb) trail.breadcrumb = breadcrumbs_.Take(trail.context);
  const Breadcrumb breadcrumb = *trail.breadcrumb;
  if (breadcrumb.word == nullptr) return;
  const Sequence reached = trail.last_marked = trail.last_launch;
  lock.unlock();  // A full stream blocks, perhaps until another thread has launched.
  breadcrumb.Drop(stream, reached);
}

// A breadcrumb costs about half a launch, so there is one only where it can change the blame:
// between unlike launches with no wait in between, unless both have inline checks.
void FlightRecorder::BeforeLaunch(const LaunchRecord& launch, bool may_overlap) {
  if (may_overlap || (launch.run.exact && last_unchecked_ == 0)) return;
  std::unique_lock lock(mutex_);
  const StreamId id = IdOf(launch.stream, launch.context);
  Trail& trail = trails_[id];
  if (trail.last_marked == trail.last_launch || (trail.last_exact && launch.run.exact)) return;
  if (order_.IsFinished({id, trail.last_launch}) || trail.last_signature == launch.Signature())
    return;
  MarkAndUnlock(trail, launch.stream, std::move(lock));
}

StreamPoint FlightRecorder::AfterLaunch(LaunchRecord&& launch) {
  const uint64_t signature = launch.Signature();
  const bool exact = launch.run.exact;
  CUstream stream = launch.stream;
  std::unique_lock lock(mutex_);
  const StreamPoint point = Append(stream, launch.context);
  launch.sequence = point.sequence;
  Trail& trail = trails_[point.stream];
  const bool after_breadcrumb = trail.last_marked == trail.last_launch;
  trail.last_launch = point.sequence;
  trail.last_signature = signature;
  trail.last_exact = exact;
  if (first_stream_ == 0) first_stream_ = point.stream;
  several_streams_ |= point.stream != first_stream_;
  if (!exact) {
    last_unchecked_ = point.sequence;
    // The oldest stays, as it bounds what has finished.
    if (trail.unchecked.size() > kRecords) trail.unchecked.erase(trail.unchecked.begin() + 1);
    trail.unchecked.emplace_back(point.sequence, launches_);
  }
  Repeats& repeats = repeats_[signature % kRecords];
  repeats = {signature, repeats.signature == signature ? repeats.count + 1 : 1};
  if (ring_.size() < kRecords) ring_.emplace_back();
  Slot& slot = ring_[launches_++ % kRecords];
  slot.launch = std::move(launch);
  slot.stream = point.stream;
  slot.signature = signature;
  slot.after_breadcrumb = after_breadcrumb;
  // Or it would stay a candidate for faults in the other streams.
  if (!exact && (several_streams_ || launches_ <= kEagerLaunches))
    MarkAndUnlock(trail, stream, std::move(lock));
  return point;
}

StreamPoint FlightRecorder::Issue(CUstream stream) {
  const std::lock_guard lock(mutex_);
  return Append(stream);
}

void FlightRecorder::Signal(CUstream stream) {
  const std::lock_guard lock(mutex_);
  order_.Signal(Append(stream).stream);
}

void FlightRecorder::Drop(StreamId stream) {
  const Trail& trail = trails_.at(stream);
  if (trail.breadcrumb) breadcrumbs_.Give(trail.context, *trail.breadcrumb);
  trails_.erase(stream);
  order_.Remove(stream);
}

void FlightRecorder::DestroyStream(CUstream stream) {
  const std::lock_guard lock(mutex_);
  const auto entry = ids_.extract(KeyOf(stream));
  if (!entry) return;
  destroyed_.push_back(entry.mapped());
  if (destroyed_.size() <= kMostDestroyedStreams) return;
  Drop(destroyed_.front());
  destroyed_.pop_front();
}

void FlightRecorder::RecordEvent(CUevent event, CUstream stream, CUcontext context) {
  const std::lock_guard lock(mutex_);
  events_[event] = stream != nullptr ? order_.Before(Append(stream).stream) : order_.AllIn(context);
}

void FlightRecorder::WaitEvent(CUevent event, CUstream stream) {
  const std::lock_guard lock(mutex_);
  const auto recorded = events_.find(event);
  if (recorded == events_.end()) return;
  if (stream != nullptr) {
    order_.Wait(Append(stream).stream, recorded->second);
    return;
  }
  // It binds streams that we have yet to see as well.
  for (const StreamPoint& point : recorded->second) {
    if (!order_.IsFinished(point)) order_.Signal(point.stream);
  }
}

void FlightRecorder::DestroyEvent(CUevent event) {
  const std::lock_guard lock(mutex_);
  events_.erase(event);
}

void FlightRecorder::DestroyContext(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::vector<StreamId> gone;
  for (const auto& [id, trail] : trails_) {
    if (trail.context == context) gone.push_back(id);
  }
  for (const StreamId id : gone) Drop(id);
  std::erase_if(ids_, [&](const auto& entry) { return !trails_.contains(entry.second); });
  std::erase_if(destroyed_, [&](StreamId id) { return !trails_.contains(id); });
  if (!trails_.contains(first_stream_)) first_stream_ = 0;
  breadcrumbs_.Forget(context);
}

StreamClock FlightRecorder::Pending(CUstream stream) {
  const std::lock_guard lock(mutex_);
  // Only the legacy stream waits for others without new work of its own.
  return order_.Before(stream == CU_STREAM_LEGACY ? Append(stream).stream : IdOf(stream));
}

StreamClock FlightRecorder::Pending(CUevent event) {
  const std::lock_guard lock(mutex_);
  const auto recorded = events_.find(event);
  return recorded != events_.end() ? recorded->second : StreamClock();
}

StreamClock FlightRecorder::Pending(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return order_.AllIn(context);
}

void FlightRecorder::Finish(const StreamClock& clock,
                            absl::FunctionRef<void(const LaunchRecord&)> visit) {
  const std::lock_guard lock(mutex_);
  for (const StreamPoint& point : clock) {
    if (order_.IsFinished(point)) continue;
    order_.Finish(point);
    auto& unchecked = trails_[point.stream].unchecked;
    for (; !unchecked.empty() && unchecked.front().first <= point.sequence; unchecked.pop_front()) {
      const uint64_t index = unchecked.front().second;
      if (index >= Oldest()) visit(ring_[index % kRecords].launch);
    }
  }
}

bool FlightRecorder::MayOverlap(StreamPoint earlier, StreamPoint later) {
  const std::lock_guard lock(mutex_);
  return order_.MayOverlap(earlier, later.stream);
}

Sequence FlightRecorder::UncheckedFinishedUpTo() {
  const std::lock_guard lock(mutex_);
  Sequence finished = last_unchecked_;
  for (const auto& [id, trail] : trails_) {
    if (!trail.unchecked.empty()) finished = std::min(finished, trail.unchecked.front().first - 1);
  }
  return finished;
}

std::vector<LaunchRecord> FlightRecorder::UncheckedSince(Sequence sequence) {
  const std::lock_guard lock(mutex_);
  std::vector<LaunchRecord> launches;
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const LaunchRecord& launch = ring_[index % kRecords].launch;
    if (!launch.run.exact && launch.sequence > sequence) launches.push_back(launch);
  }
  return launches;
}

std::vector<CUcontext> FlightRecorder::Contexts() {
  const std::lock_guard lock(mutex_);
  std::set<CUcontext> contexts;
  for (const auto& [id, trail] : trails_) contexts.insert(trail.context);
  contexts.erase(nullptr);
  return {contexts.begin(), contexts.end()};
}

Suspects FlightRecorder::SuspectsOfFault() {
  const std::lock_guard lock(mutex_);
  enum class Progress { kFinished, kSuspect, kNeverStarted };
  std::map<StreamId, Progress> progress;
  std::map<uint64_t, uint64_t> unfinished_by_signature;
  std::set<uint64_t> candidates;
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const Slot& slot = ring_[index % kRecords];
    if (order_.IsFinished({slot.stream, slot.launch.sequence})) continue;
    const std::optional<Breadcrumb>& breadcrumb = trails_[slot.stream].breadcrumb;
    if (breadcrumb && breadcrumb->Reached() >= slot.launch.sequence) continue;
    ++unfinished_by_signature[slot.signature];
    Progress& stream = progress[slot.stream];
    if (stream == Progress::kFinished) {
      stream = Progress::kSuspect;
    } else if (slot.after_breadcrumb) {
      stream = Progress::kNeverStarted;
    }
    if (stream == Progress::kSuspect) candidates.insert(index);
  }
  const uint64_t first = candidates.empty() ? launches_ : *candidates.begin();
  Suspects suspects;
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const bool history = index < first && index + kLaunchesOfHistory >= first;
    if (!history && !candidates.contains(index)) continue;
    const Slot& slot = ring_[index % kRecords];
    const Repeats& repeats = repeats_[slot.signature % kRecords];
    const uint64_t issued = repeats.signature == slot.signature ? repeats.count : 0;
    suspects.launches.push_back(
        {slot.launch, !history,
         issued - std::min(issued, unfinished_by_signature[slot.signature])});
  }
  return suspects;
}

FlightRecorder& Recorder() { return Immortal<FlightRecorder>(); }

}  // namespace cudaguard
