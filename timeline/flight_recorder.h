// The last launches, the order of the streams they went to, and how far each stream has got.
// Memory is fixed, however long the program runs.
//
// Streams are given resolved (never null), and must not be capturing.
// Locking: thread-safe. The lock is not held across a call that enqueues or waits.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "timeline/breadcrumbs.h"
#include "timeline/launch_record.h"
#include "timeline/stream_order.h"

namespace cudaguard {

// What is known of the launches around a fault.
struct Suspects {
  struct Launch {
    LaunchRecord record;
    bool candidate = false;
    uint64_t clean_repeats = 0;  // Earlier launches just like it that finished.
  };
  std::vector<Launch> launches;  // The candidates and the few before them, oldest first.
};

class FlightRecorder {
 public:
  // Before and after the driver accepts a launch. `may_overlap` is set for one that may start
  // before its predecessor ends, which a breadcrumb would prevent.
  void BeforeLaunch(const LaunchRecord& launch, bool may_overlap);
  StreamPoint AfterLaunch(LaunchRecord&& launch);

  // Work other than a launch.
  StreamPoint Issue(CUstream stream);
  void Signal(CUstream stream);
  void DestroyStream(CUstream stream);
  // A null `stream` stands for a whole context.
  void RecordEvent(CUevent event, CUstream stream, CUcontext context = nullptr);
  void WaitEvent(CUevent event, CUstream stream);
  void DestroyEvent(CUevent event);
  void DestroyContext(CUcontext context);

  // What a wait that starts now would wait for.
  StreamClock Pending(CUstream stream);
  StreamClock Pending(CUevent event);
  StreamClock Pending(CUcontext context);
  // Visits, under the lock, the launches without inline checks that this shows to have finished.
  void Finish(const StreamClock& clock, absl::FunctionRef<void(const LaunchRecord&)> visit);
  bool MayOverlap(StreamPoint earlier, StreamPoint later);

  // The newest launch without inline checks, and the point up to which all of those have finished.
  Sequence LastUnchecked() const { return last_unchecked_; }
  Sequence UncheckedFinishedUpTo();
  std::vector<LaunchRecord> UncheckedSince(Sequence sequence);

  std::vector<CUcontext> Contexts();
  Suspects SuspectsOfFault();

 private:
  static constexpr size_t kRecords = 4096;

  struct Slot {
    LaunchRecord launch;
    StreamId stream = 0;
    uint64_t signature = 0;
    bool after_breadcrumb = false;
  };
  struct Trail {
    CUcontext context = nullptr;
    std::optional<Breadcrumb> breadcrumb;
    Sequence last_launch = 0;
    Sequence last_marked = 0;  // The last launch that has a breadcrumb behind it.
    uint64_t last_signature = 0;
    bool last_exact = false;
    std::deque<std::pair<Sequence, uint64_t>> unchecked;  // Unfinished ones, with their ring index.
  };
  struct Repeats {
    uint64_t signature = 0;
    uint64_t count = 0;
  };
  // Handle, and for the default streams the context and thread that tell them apart.
  using StreamKey = std::tuple<CUstream, CUcontext, uint32_t>;

  // `current` spares these a driver call, if the caller knows its context.
  static StreamKey KeyOf(CUstream stream, CUcontext current = nullptr);
  StreamId IdOf(CUstream stream, CUcontext current = nullptr);
  StreamPoint Append(CUstream stream, CUcontext current = nullptr);
  void MarkAndUnlock(Trail& trail, CUstream stream, std::unique_lock<Mutex> lock);
  void Drop(StreamId stream);
  uint64_t Oldest() const { return launches_ > kRecords ? launches_ - kRecords : 0; }

  Mutex mutex_{LockRank::kTimeline};
  StreamOrder order_;
  Breadcrumbs breadcrumbs_;
  std::map<StreamKey, StreamId> ids_;
  std::map<StreamId, Trail> trails_;
  std::deque<StreamId> destroyed_;  // Their work may still be running.
  std::unordered_map<CUevent, StreamClock> events_;
  std::vector<Slot> ring_;
  std::array<Repeats, kRecords> repeats_{};
  uint64_t launches_ = 0;
  std::atomic<Sequence> last_unchecked_ = 0;  // Changed under the lock.
  StreamId first_stream_ = 0;
  bool several_streams_ = false;
};

FlightRecorder& Recorder();

}  // namespace cudaguard
