#include "calls/races/pinned_sources.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "base/options.h"
#include "base/readable.h"
#include "calls/races/race_report.h"
#include "calls/races/use_history.h"
#include "instrument/device/kernel_layout.h"
#include "report/reporter.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr size_t kMostCopies = 64;

// The program's threads may be writing it, which is just what this is to notice.
[[gnu::no_sanitize("thread")]] uint64_t HashSample(const Footprint& source) {
  constexpr uint64_t kPlaces = 48, kBytesAtEach = 8;
  const uint64_t step = std::max(source.row_bytes / kPlaces, kBytesAtEach);
  uint64_t hash = 0;
  for (uint64_t place = 0; place < source.row_bytes; place += step) {
    for (uint64_t at = place; at < std::min(place + kBytesAtEach, source.row_bytes); ++at)
      hash = hash * 0x9e37'79b9'7f4a'7c15 + *reinterpret_cast<const uint8_t*>(source.address + at);
  }
  return hash;
}

struct PinnedCopy {
  PastUse use;
  std::optional<uint64_t> hash;  // Of a source that only the host may change.
  bool is_registered = false;
  bool buffer_is_librarys = false;

  // A library such as cuSOLVER may use the workspace that it is lent in ways that we cannot follow.
  // cuBLAS is lent none: it copies for its caller, as in cublasSetMatrixAsync.
  bool IsLibrarysOwnAffair() const {
    static constexpr char kCublas[] = "libcublas", kCusolver[] = "libcusolver";
    return PassesThroughNvidiaLibrary(use.stack) &&
           (buffer_is_librarys || !PassesThrough(use.stack, kCublas) ||
            PassesThrough(use.stack, kCusolver));
  }

  // Registered memory is the program's own, and it may have unmapped it.
  bool HasChanged() const {
    return hash &&
           (!is_registered ||
            IsReadable(reinterpret_cast<void*>(use.address), use.certain.row_bytes)
                .value_or(false)) &&
           HashSample(use.certain) != *hash;
  }
};

void ReportCopy(const PastUse& copy, const char* deed, const char* api, StackId stack) {
  Report({Kind::kStreamRace, copy.stack}, [&] {
    Finding finding = DescribeUse(copy, {});
    CallSite call = Symbolize(stack);
    finding.kind = Kind::kStreamRace;
    finding.message =
        absl::StrCat("the host ", deed, " a pinned buffer that ", finding.api, " may still be ",
                     (copy.traits & instrument::kPlainWrite) != 0 ? "writing" : "reading");
    finding.other = {.api = call.ApiOr(api)};
    finding.other->stack = std::move(call.stack);
    finding.details.push_back({"when", absl::StrCat("after this copy, and by the time of the ",
                                                    finding.other->api, " below")});
    finding.hints.emplace_back(
        "an asynchronous copy uses the buffer when it runs, not when it is called. First wait for "
        "it, with "
        "cudaStreamSynchronize or an event.");
    return finding;
  });
}

class PinnedCopies : public ContextPart {
 public:
  explicit PinnedCopies(ContextState& context) : timeline_(context.Part<Timeline>()) {}

  void Add(const Work& work, const Use& use, const StreamHandle& stream) {
    PinnedCopy copy{PastUse::Of(work, use), std::nullopt, use.place.kind == MemoryKind::kRegistered,
                    use.place.of_library};
    copy.use.point = timeline_.Issue(stream);
    Examine(
        [&](const PinnedCopy& old) {
          return old.use.address < use.certain.end() && use.address < old.use.certain.end();
        },
        [&] { return work.stack; }, work.api);
    const std::lock_guard lock(mutex_);
    const auto may_write_it = [&](const PinnedCopy& old) {
      return !old.hash && old.use.begin == use.place.begin && !timeline_.IsFinished(old.use.point);
    };
    if (use.direction == Direction::kRead && std::ranges::none_of(copies_, may_write_it) &&
        (!lost_writer_ || timeline_.IsFinished(*lost_writer_)))
      copy.hash = HashSample(use.certain);
    Push(copy);
  }

  void NoteWriter(const Work& work, const Use& use, const StreamHandle& stream) {
    const StreamPoint point = timeline_.Issue(stream);
    const std::lock_guard lock(mutex_);
    std::erase_if(copies_, [&](const PinnedCopy& old) {
      return old.use.begin == use.place.begin && (old.hash || old.use.point.stream == point.stream);
    });
    PinnedCopy writer{PastUse::Of(work, use)};
    writer.use.point = point;
    Push(writer);
  }

  // Reports those of the `wanted` copies whose source has changed.
  void Examine(absl::FunctionRef<bool(const PinnedCopy&)> wanted,
               absl::FunctionRef<StackId()> stack, const char* api) {
    if (is_empty_) return;
    // In this order: a thread that has waited for the copy is free to change its source.
    for (const PinnedCopy& copy :
         Take([&](const PinnedCopy& copy) { return wanted(copy) && copy.HasChanged(); })) {
      if (!copy.IsLibrarysOwnAffair()) ReportCopy(copy.use, "changed", api, stack());
    }
  }

  // Drops the copies that match or have finished, and returns those of them that may be running.
  std::vector<PinnedCopy> Take(absl::FunctionRef<bool(const PinnedCopy&)> matches) {
    std::vector<PinnedCopy> running;
    const std::lock_guard lock(mutex_);
    while (!copies_.empty() && timeline_.IsFinished(copies_.front().use.point)) copies_.pop_front();
    std::erase_if(copies_, [&](const PinnedCopy& copy) {
      if (!matches(copy)) return false;
      if (timeline_.IsPending(copy.use.point) && !timeline_.has_unseen_order())
        running.push_back(copy);
      return true;
    });
    is_empty_ = copies_.empty();
    return running;
  }

 private:
  void Push(const PinnedCopy& copy) {
    if (copies_.size() == kMostCopies) {
      if (!copies_.front().hash) lost_writer_ = copies_.front().use.point;
      copies_.pop_front();
    }
    copies_.push_back(copy);
    is_empty_ = false;
  }

  Timeline& timeline_;
  std::atomic<bool> is_empty_ = true;
  Mutex mutex_{LockRank::kStreamRaces};  // Guards all below.
  std::deque<PinnedCopy> copies_;        // Those without a hash may write their buffer.
  std::optional<StreamPoint> lost_writer_;
};

bool IsFollowed(const Use& use) {
  return use.place.is_on_host() && use.StartsInside() && !use.place.freed && !use.place.of_library;
}

}  // namespace

void NotePinnedCopy(const Work& copy, const StreamHandle& stream) {
  for (const Use& use : copy.uses) {
    if (IsFollowed(use) && use.direction == Direction::kRead &&
        use.certain.end() <= use.place.end && GetOptions().stream_races)
      stream.state->Part<PinnedCopies>().Add(copy, use, stream);
  }
}

void NoteDeviceMayWrite(const Work& work, const StreamHandle& stream) {
  for (const Use& use : work.uses) {
    const bool only_reads = use.traits != 0 && (use.traits & instrument::kAnyWrite) == 0;
    if (IsFollowed(use) && !only_reads && GetOptions().stream_races)
      stream.state->Part<PinnedCopies>().NoteWriter(work, use, stream);
  }
}

void CheckPinnedSources(const StreamClock& pending) {
  const auto is_awaited = [&](const PinnedCopy& copy) {
    return std::ranges::any_of(pending, [&](StreamPoint point) {
      return point.stream == copy.use.point.stream && point.sequence >= copy.use.point.sequence;
    });
  };
  ContextState::ForEach<PinnedCopies>(
      [&](PinnedCopies& copies) { copies.Examine(is_awaited, CaptureStack, "wait"); });
}

void CheckNoCopyInFlight(const Allocation& allocation, const char* api, StackId stack) {
  ContextState::ForEach<PinnedCopies>([&](PinnedCopies& copies) {
    for (const PinnedCopy& copy : copies.Take(
             [&](const PinnedCopy& copy) { return allocation.Holds(copy.use.address, 1); })) {
      if (copy.use.evidence == Evidence::kExtent) ReportCopy(copy.use, "frees", api, stack);
    }
  });
}

}  // namespace cudaguard
