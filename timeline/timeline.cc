#include "timeline/timeline.h"

#include <algorithm>
#include <set>

#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/per_thread.h"
#include "base/thread_id.h"

namespace cudaguard {
namespace {

constexpr size_t kMostDestroyedStreams = 256;
// A second stream may yet appear, and this many breadcrumbs cost only milliseconds.
constexpr uint64_t kEagerLaunches = 1000;

std::atomic<StreamId> first_busy_stream = 0;
std::atomic<bool> several_busy_streams = false;

void NoteBusy(StreamId stream) {
  if (several_busy_streams || first_busy_stream == stream) return;
  StreamId none = 0;
  if (!first_busy_stream.compare_exchange_strong(none, stream)) several_busy_streams = true;
}

}  // namespace

void Timeline::OnDestroyed() {
  const std::lock_guard lock(mutex_);
  if (progress_.contains(first_busy_stream)) first_busy_stream = 0;
}

Timeline::StreamKey Timeline::KeyOf(const StreamHandle& stream) {
  return {stream.stream, stream.context, stream.stream == CU_STREAM_PER_THREAD ? ThreadId() : 0};
}

StreamId Timeline::IdOf(const StreamHandle& stream) {
  const auto [entry, added] = ids_.try_emplace(KeyOf(stream));
  if (!added) return entry->second;
  StreamKind kind = stream.stream == CU_STREAM_LEGACY ? StreamKind::kLegacy : StreamKind::kBlocking;
  if (stream.stream != CU_STREAM_LEGACY && stream.stream != CU_STREAM_PER_THREAD) {
    unsigned flags = 0;
    CUDAGUARD_DRIVER(cuStreamGetFlags)(stream.stream, &flags);
    if ((flags & CU_STREAM_NON_BLOCKING) != 0) kind = StreamKind::kNonBlocking;
  }
  entry->second = order_.Add(stream.context, kind);
  progress_[entry->second];
  return entry->second;
}

StreamPoint Timeline::Append(const StreamHandle& stream, Sequence sequence) {
  const StreamPoint point{IdOf(stream), sequence != 0 ? sequence : NextSequence()};
  order_.Issue(point.stream, point.sequence);
  return point;
}

void Timeline::DropBreadcrumbAndUnlock(Progress& progress, CUstream stream,
                                       std::unique_lock<Mutex> lock) {
  if (!breadcrumbs_) breadcrumbs_.emplace(context_);
  if (!progress.breadcrumb) progress.breadcrumb = breadcrumbs_->Take();
  const Breadcrumb breadcrumb = *progress.breadcrumb;
  if (breadcrumb.word == nullptr) return;
  const Sequence reached = progress.last_marked = progress.last_launch;
  lock.unlock();  // A full stream blocks, perhaps until another thread has launched.
  breadcrumb.Drop(stream, reached);
}

uint64_t Timeline::BeginLaunch(const StreamHandle& stream, const Work& launch, bool may_overlap) {
  const uint64_t signature = launch.Signature();
  std::unique_lock lock(mutex_);
  const uint64_t index = launches_++;
  if (ring_.size() < kRecords) ring_.emplace_back();
  Slot& slot = ring_[index % kRecords];
  slot.launch = launch;
  slot.signature = signature;
  slot.stream = 0;

  // A breadcrumb costs about half a launch, so there is one only where it can change the blame:
  // between unlike launches with no wait in between, unless both have checks.
  if (may_overlap || (launch.instrumented() && last_uninstrumented_ == 0)) return index;
  const StreamId id = IdOf(stream);
  Progress& progress = progress_.at(id);
  if (progress.last_marked != progress.last_launch && progress.last_signature != signature &&
      !(progress.last_instrumented && launch.instrumented()) &&
      !order_.IsFinished({id, progress.last_launch})) {
    DropBreadcrumbAndUnlock(progress, stream.stream, std::move(lock));
  }
  return index;
}

StreamPoint Timeline::EndLaunch(const StreamHandle& stream, const Work& launch, uint64_t index) {
  std::unique_lock lock(mutex_);
  const StreamPoint point = Append(stream, launch.sequence);
  if (index < Oldest()) return point;
  Slot& slot = ring_[index % kRecords];
  Progress& progress = progress_.at(point.stream);
  slot.launch.sequence = point.sequence;
  slot.stream = point.stream;
  slot.after_breadcrumb = progress.last_marked == progress.last_launch;
  progress.last_launch = std::max(progress.last_launch, point.sequence);
  progress.last_signature = slot.signature;
  progress.last_instrumented = launch.instrumented();
  Repeats& repeats = repeats_[slot.signature % kRecords];
  repeats = {slot.signature, repeats.signature == slot.signature ? repeats.count + 1 : 1};
  NoteBusy(point.stream);
  if (launch.instrumented()) return point;

  for (Sequence last = last_uninstrumented_; last < point.sequence;) {
    last_uninstrumented_.compare_exchange_weak(last, point.sequence);
  }
  auto& unfinished = progress.uninstrumented;
  // The oldest stays, as it bounds what has finished.
  if (unfinished.size() > kRecords) unfinished.erase(unfinished.begin() + 1);
  unfinished.emplace_back(point.sequence, index);
  // Drops a breadcrumb, so that a fault in another stream is not blamed on this launch.
  if (several_busy_streams || launches_ <= kEagerLaunches) {
    DropBreadcrumbAndUnlock(progress, stream.stream, std::move(lock));
  }
  return point;
}

std::optional<Work> Timeline::Recall(Sequence sequence) {
  const std::lock_guard lock(mutex_);
  for (uint64_t index = launches_; index-- > Oldest();) {
    const Work& launch = ring_[index % kRecords].launch;
    if (launch.sequence == sequence) return launch;
  }
  return std::nullopt;
}

StreamPoint Timeline::Issue(const StreamHandle& stream) {
  const std::lock_guard lock(mutex_);
  return Append(stream);
}

StreamClock Timeline::IssueAndGetClock(const StreamHandle& stream) {
  const std::lock_guard lock(mutex_);
  return order_.Before(Append(stream).stream);
}

void Timeline::Wait(const StreamHandle& stream, const StreamClock& clock) {
  const std::lock_guard lock(mutex_);
  order_.Wait(Append(stream).stream, clock);
}

void Timeline::DestroyStream(const StreamHandle& stream) {
  const std::lock_guard lock(mutex_);
  const auto entry = ids_.extract(KeyOf(stream));
  if (!entry) return;
  ++streams_destroyed_;
  destroyed_.push_back(entry.mapped());
  if (destroyed_.size() <= kMostDestroyedStreams) return;
  const StreamId oldest = destroyed_.front();
  destroyed_.pop_front();
  if (const auto& breadcrumb = progress_.at(oldest).breadcrumb) breadcrumbs_->Give(*breadcrumb);
  progress_.erase(oldest);
  order_.Remove(oldest);
}

StreamClock Timeline::Pending(const StreamHandle& stream) {
  // Only the legacy stream waits for others without new work of its own.
  if (stream.stream == CU_STREAM_LEGACY) return IssueAndGetClock(stream);
  const std::lock_guard lock(mutex_);
  return order_.Before(IdOf(stream));
}

StreamClock Timeline::Pending(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return context == context_ ? order_.All() : order_.AllIn(context);
}

void Timeline::Finish(StreamPoint point, absl::FunctionRef<void(const Work&)> visit) {
  const std::lock_guard lock(mutex_);
  if (order_.IsFinished(point)) return;
  order_.Finish(point);
  if (has_unseen_order_ && order_.All().empty()) has_unseen_order_ = false;
  auto& launches = progress_.at(point.stream).uninstrumented;
  for (; !launches.empty() && launches.front().first <= point.sequence; launches.pop_front()) {
    const uint64_t index = launches.front().second;
    if (index >= Oldest()) visit(ring_[index % kRecords].launch);
  }
}

void Timeline::Signal(StreamPoint point) {
  const std::lock_guard lock(mutex_);
  order_.Signal(point);
}

StreamPoint Timeline::NextPoint(const StreamHandle& stream) {
  using Ids = VersionedCache<std::pair<StreamKey, uint32_t>, StreamId>;
  const StreamId id =
      PerThread<Ids>().Get(streams_destroyed_, {KeyOf(stream), stream.state->serial()}, [&] {
        const std::lock_guard lock(mutex_);
        return IdOf(stream);
      });
  return {id, NextSequence()};
}

StreamClock Timeline::UnorderedWith(const StreamHandle& stream) {
  const std::lock_guard lock(mutex_);
  const StreamPoint point = Append(stream);
  return has_unseen_order_ ? StreamClock() : order_.UnorderedWith(point.stream);
}

bool Timeline::IsFinished(StreamPoint point) {
  const std::lock_guard lock(mutex_);
  return order_.IsFinished(point);
}

void Timeline::NoteUnseenOrder() {
  if (!has_unseen_order_.exchange(true)) ++GapCounter(Gap::kUnseenWait);
}

std::vector<std::pair<StreamPoint, Work>> Timeline::PendingLaunches() {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<StreamPoint, Work>> pending;
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const Slot& slot = ring_[index % kRecords];
    const StreamPoint point{slot.stream, slot.launch.sequence};
    if (slot.stream != 0 && order_.IsPending(point)) pending.emplace_back(point, slot.launch);
  }
  return pending;
}

bool Timeline::IsPending(StreamPoint point) {
  const std::lock_guard lock(mutex_);
  return order_.IsPending(point);
}

bool Timeline::Follows(StreamId stream, StreamPoint point) {
  const std::lock_guard lock(mutex_);
  return order_.Follows(stream, point);
}

Sequence Timeline::OldestUnfinishedUninstrumented() {
  const std::lock_guard lock(mutex_);
  Sequence oldest = UINT64_MAX;
  for (const auto& [id, progress] : progress_) {
    if (progress.uninstrumented.empty()) continue;
    oldest = std::min(oldest, progress.uninstrumented.front().first);
  }
  return oldest;
}

void Timeline::AddUninstrumentedSince(Sequence sequence, Suspects& suspects) {
  const std::lock_guard lock(mutex_);
  for (const Slot& slot : ring_) {
    if (slot.stream != 0 && !slot.launch.instrumented() && slot.launch.sequence > sequence) {
      suspects.push_back({slot.launch});
    }
  }
}

void Timeline::AddSuspectsOfFault(Suspects& suspects) {
  const std::lock_guard lock(mutex_);
  enum class Stage { kFinished, kSuspect, kNeverStarted };
  absl::flat_hash_map<StreamId, Stage> stages;
  absl::flat_hash_map<uint64_t, uint64_t> unfinished_by_signature;
  std::set<uint64_t> candidates;
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const Slot& slot = ring_[index % kRecords];
    if (slot.stream == 0 || order_.IsFinished({slot.stream, slot.launch.sequence})) continue;
    const std::optional<Breadcrumb>& breadcrumb = progress_.at(slot.stream).breadcrumb;
    if (breadcrumb && breadcrumb->Reached() >= slot.launch.sequence) continue;
    ++unfinished_by_signature[slot.signature];
    Stage& stage = stages[slot.stream];
    if (stage == Stage::kFinished) {
      stage = Stage::kSuspect;
    } else if (slot.after_breadcrumb) {
      stage = Stage::kNeverStarted;
    }
    if (stage == Stage::kSuspect) candidates.insert(index);
  }
  const uint64_t first = candidates.empty() ? launches_ : *candidates.begin();
  for (uint64_t index = Oldest(); index < launches_; ++index) {
    const Slot& slot = ring_[index % kRecords];
    const bool history = index < first && index + kLaunchesOfHistory >= first;
    if (slot.stream == 0 || (!history && !candidates.contains(index))) continue;
    const Repeats& repeats = repeats_[slot.signature % kRecords];
    const uint64_t issued = repeats.signature == slot.signature ? repeats.count : 0;
    suspects.push_back({slot.launch, !history,
                        issued - std::min(issued, unfinished_by_signature[slot.signature])});
  }
}

}  // namespace cudaguard
