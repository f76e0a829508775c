// One context's last launches, the order of its streams, and how far each stream has got. Memory is
// fixed, however long the program runs. What spans contexts is in streams.h and suspects.h.
//
// Streams are given resolved (never null), and must not be capturing.
// Locking: thread-safe. The lock is not held across a call that enqueues or waits.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/driver/context_state.h"
#include "base/mutex.h"
#include "timeline/breadcrumbs.h"
#include "timeline/stream_order.h"
#include "timeline/work.h"

namespace cudaguard {

// A stream, with the context that it is in.
struct StreamHandle {
  explicit StreamHandle(CUstream resolved)
      : stream(resolved), context(ContextOf(resolved)), state(ContextState::Of(context)) {}

  CUstream stream;
  CUcontext context;  // May be a green one.
  std::shared_ptr<ContextState> state;
};

struct Suspect {
  Work launch;
  bool candidate = false;      // If not, it is listed only to show what came before.
  uint64_t clean_repeats = 0;  // Earlier launches just like it that finished.
};
using Suspects = std::vector<Suspect>;  // Oldest first.

class Timeline : public ContextPart {
 public:
  // How many finished launches come before the candidates for a fault.
  static constexpr uint64_t kLaunchesOfHistory = 4;

  explicit Timeline(ContextState& context) : context_(context.handle()), order_(context.serial()) {}
  void OnDestroyed() override;

  // Before the driver is given a launch, whose findings may arrive before the call returns.
  // `may_overlap` is set if it may start before its predecessor ends, which a breadcrumb would
  // prevent. Returns its place in the ring.
  uint64_t BeginLaunch(const StreamHandle& stream, const Work& launch, bool may_overlap);
  // Once the driver has accepted it.
  StreamPoint EndLaunch(const StreamHandle& stream, const Work& launch, uint64_t index);
  // Nullopt once later launches have taken its place.
  std::optional<Work> Recall(Sequence sequence);

  // Work other than a launch. The second form returns all that is done once it is.
  StreamPoint Issue(const StreamHandle& stream);
  StreamClock IssueAndGetClock(const StreamHandle& stream);
  void Wait(const StreamHandle& stream, const StreamClock& clock);
  void DestroyStream(const StreamHandle& stream);

  // What a wait that starts now would wait for. A primary context includes its green ones.
  StreamClock Pending(const StreamHandle& stream);
  StreamClock Pending(CUcontext context);

  // See StreamOrder. Finish visits, under the lock, the uninstrumented launches that it ends.
  void Finish(StreamPoint point, absl::FunctionRef<void(const Work&)> visit);
  void Signal(StreamPoint point);
  bool IsPending(StreamPoint point);
  bool Follows(StreamId stream, StreamPoint point);

  // A point for work that is about to go into `stream`. Takes no lock for a stream seen before.
  StreamPoint NextPoint(const StreamHandle& stream);
  // Enters that work, and returns StreamOrder::UnorderedWith for it.
  StreamClock UnorderedWith(const StreamHandle& stream);
  bool IsFinished(StreamPoint point);
  // A stream may be waiting for something that we cannot see. Until the context is idle, any work
  // may then be ordered after any other, and after whatever the host does.
  void NoteUnseenOrder();
  bool has_unseen_order() const { return has_unseen_order_; }
  std::vector<std::pair<StreamPoint, Work>> PendingLaunches();

  // The newest launch, in any context, of a kernel without checks; 0 if there was none.
  static Sequence LastUninstrumented() { return last_uninstrumented_; }
  // Of those in this context; UINT64_MAX if all have finished.
  Sequence OldestUnfinishedUninstrumented();
  void AddUninstrumentedSince(Sequence sequence, Suspects& suspects);
  void AddSuspectsOfFault(Suspects& suspects);

 private:
  static constexpr size_t kRecords = 4096;

  struct Slot {
    Work launch;
    uint64_t signature = 0;
    StreamId stream = 0;  // 0 unless the driver has accepted it.
    bool after_breadcrumb = false;
  };
  struct Progress {
    std::optional<Breadcrumb> breadcrumb;
    Sequence last_launch = 0;
    Sequence last_marked = 0;  // The last launch that has a breadcrumb behind it.
    uint64_t last_signature = 0;
    bool last_instrumented = false;
    // The unfinished launches without checks, with their places in the ring.
    std::deque<std::pair<Sequence, uint64_t>> uninstrumented;
  };
  struct Repeats {
    uint64_t signature = 0;
    uint64_t count = 0;
  };
  // Handle, and the context and thread that tell default streams apart.
  using StreamKey = std::tuple<CUstream, CUcontext, uint32_t>;

  static StreamKey KeyOf(const StreamHandle& stream);
  StreamId IdOf(const StreamHandle& stream);
  StreamPoint Append(const StreamHandle& stream, Sequence sequence = 0);
  void DropBreadcrumbAndUnlock(Progress& progress, CUstream stream, std::unique_lock<Mutex> lock);
  uint64_t Oldest() const { return launches_ > kRecords ? launches_ - kRecords : 0; }

  static inline std::atomic<Sequence> last_uninstrumented_ = 0;

  static inline std::atomic<uint64_t> streams_destroyed_ = 0;
  const CUcontext context_;
  Mutex mutex_{LockRank::kTimeline};
  StreamOrder order_;
  std::optional<Breadcrumbs> breadcrumbs_;
  absl::flat_hash_map<StreamKey, StreamId> ids_;
  absl::flat_hash_map<StreamId, Progress> progress_;
  std::deque<StreamId> destroyed_;  // Their work may still be running.
  std::vector<Slot> ring_;
  std::array<Repeats, kRecords> repeats_{};
  uint64_t launches_ = 0;
  std::atomic<bool> has_unseen_order_ = false;
};

}  // namespace cudaguard
