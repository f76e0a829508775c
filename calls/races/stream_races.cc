#include "calls/races/stream_races.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "base/driver/side_channel.h"
#include "base/options.h"
#include "calls/races/race_report.h"
#include "calls/races/witness.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/scratch_slots.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

using instrument::kAnyWrite;
using instrument::kPolls;
using instrument::Touches;
using TouchSlots = ScratchSlots<sizeof(Touches) * instrument::kMaxWatches, 8192>;
using PastUses = absl::InlinedVector<PastUse, 6>;

// A watched launch is slower, so only the first few from each place are, and then one or two at
// ever longer intervals while they share memory with unordered work.
constexpr uint8_t kWatchedLaunches = 3;
constexpr size_t kMostSuspicions = 2048, kMostPlaces = 1 << 16;

bool IsPowerOfEight(uint64_t count) {
  return std::has_single_bit(count) && std::countr_zero(count) % 3 == 0;
}

bool IsLibrarys(const Work& launch) {
  return launch.library_call != nullptr ||
         (launch.instrumented() ? launch.known->module->of_library
                                : PassesThroughNvidiaLibrary(launch.stack));
}

uint8_t OtherTraits(const Work& launch) {
  return launch.instrumented() && launch.known != nullptr ? launch.known->layout->other_traits : 0;
}

PastUses UsesOf(const Work& work) {
  PastUses uses;
  // Such as NCCL's, which wait for their peers.
  if (work.library_call == nullptr && (OtherTraits(work) & kPolls) != 0) return uses;
  const bool is_unknown = work.known != nullptr && !work.instrumented() && !IsLibrarys(work);
  for (const Use& use : work.library_call != nullptr ? work.library_call->uses : work.uses) {
    if ((use.traits == 0 && !is_unknown) || !use.StartsInside() || use.place.freed ||
        use.place.of_library)
      continue;
    uses.push_back(PastUse::Of(work, use));
    if (is_unknown) uses.back().traits = kPolls | instrument::kOrderedWrite;
  }
  return uses;
}

class StreamRaces : public ContextPart {
 public:
  explicit StreamRaces(ContextState& context)
      : context_(context), timeline_(context.Part<Timeline>()) {
    for (const auto& [point, launch] : timeline_.PendingLaunches()) {
      if (launch.nodes != nullptr) continue;
      for (PastUse& use : UsesOf(launch)) {
        use.point = point;
        if (use.kernel != nullptr) use.evidence = Evidence::kPointer;
        history_.Add(use);
      }
    }
  }

  // With `watches`, the uses are the arguments of `launch`.
  void Check(std::span<PastUse> uses, const StreamHandle& stream, const Work* launch,
             Watches* watches) {
    if (uses.empty()) return;
    const StreamPoint point = timeline_.NextPoint(stream);
    std::optional<StreamClock> unordered;
    // Asking also enters the work in the timeline, which a launch does by itself.
    if (launch == nullptr) unordered = timeline_.UnorderedWith(stream);
    std::unique_lock lock(mutex_);
    absl::InlinedVector<std::pair<size_t, PastUse>, 2> rivals;
    for (size_t i = 0; i < uses.size(); ++i) {
      uses[i].point = point;
      if (!history_.HasOtherStreams(uses[i])) continue;
      if (!unordered) unordered = timeline_.UnorderedWith(stream);
      history_.ForEachUnordered(uses[i], *unordered, [&](const PastUse& past) {
        if (IsSuspect(past, uses[i])) rivals.emplace_back(i, past);
      });
    }
    if (watches != nullptr && IsDueForWatch(uses[0], !rivals.empty())) {
      const uint64_t distance = sites_[SiteOf(uses[0])].distance;
      lock.unlock();  // A full stream blocks.
      Watch(uses, rivals, distance, *launch, *watches);
      lock.lock();
    }
    for (const auto& [index, past] : rivals) Suspect(past, uses[index]);
    for (const PastUse& use : uses) history_.Add(use);
    history_.Sweep([&](StreamPoint past) { return timeline_.IsFinished(past); });
  }

  void Settle() {
    if (!has_suspicions_) return;
    std::vector<Suspicion> due;
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(suspicions_, [&](const Suspicion& suspicion) {
        const bool is_due = timeline_.IsFinished(suspicion.earlier.point) &&
                            timeline_.IsFinished(suspicion.later.point);
        if (is_due) due.push_back(suspicion);
        return is_due;
      });
      has_suspicions_ = !suspicions_.empty();
    }
    std::vector<Transfer> transfers;
    for (Suspicion& suspicion : due) {
      AddTransfer(suspicion.earlier, suspicion.earlier_touches, transfers);
      AddTransfer(suspicion.later, suspicion.later_touches, transfers);
    }
    if (!transfers.empty() && Download(context_.handle(), transfers) != CUDA_SUCCESS) return;
    for (const auto& [earlier, later, earlier_touches, later_touches] : due) {
      if (earlier.identity != later.identity) {
        ReportEarlyReuse(earlier, later);
      } else if (const auto witness = FindWitness(earlier, earlier_touches, later, later_touches)) {
        ReportStreamRace(earlier, later, *witness);
      }
    }
  }

 private:
  struct Suspicion {
    PastUse earlier, later;
    Touches earlier_touches{}, later_touches{};
  };
  // A kernel and the stack that launches it.
  struct Site {
    uint8_t watches_left = kWatchedLaunches;
    uint64_t distance = 0;  // From an argument to where its last rival started.
  };

  static uint64_t SiteOf(const PastUse& use) { return absl::HashOf(use.kernel, use.stack); }

  // Whether it is worth a closer look. Also notices streams that talk through memory.
  bool IsSuspect(const PastUse& past, const PastUse& use) {
    if (past.identity != use.identity) {
      return past.in_block && use.in_block && ((past.traits | use.traits) & kAnyWrite) != 0 &&
             (past.kernel == nullptr || past.kernel->layout != nullptr) &&
             (use.kernel == nullptr || use.kernel->layout != nullptr);
    }
    for (const auto& [poller, writer] : {std::pair(&past, &use), {&use, &past}}) {
      if ((poller->traits & kPolls) == 0 || (writer->traits & kAnyWrite) == 0) continue;
      timeline_.NoteUnseenOrder();
      std::erase_if(suspicions_, [since = poller->point.sequence](const Suspicion& s) {
        return s.later.point.sequence >= since;
      });
      return false;
    }
    if (!MayConflict(past, use)) return false;
    if (past.evidence == Evidence::kExtent && use.evidence == Evidence::kExtent)
      return CommonByte(past.certain, use.certain).has_value();
    // A kernel is not watched below its pointer.
    for (const auto& [extent, other] : {std::pair(&past, &use), {&use, &past}}) {
      if (extent->evidence == Evidence::kExtent && extent->certain.end() <= other->address)
        return false;
    }
    if (past.evidence != Evidence::kNone) return true;
    if (shares_.size() > kMostPlaces) shares_.clear();
    if (past.kernel != nullptr && IsPowerOfEight(++shares_[{past.stack, use.stack}])) {
      sites_[SiteOf(past)] = {kWatchedLaunches, use.address - std::min(use.address, past.address)};
      if (use.kernel != nullptr) sites_[SiteOf(use)].watches_left = kWatchedLaunches;
    }
    return false;
  }

  bool IsDueForWatch(const PastUse& use, bool has_rival) {
    if (sites_.size() > kMostPlaces) sites_.clear();
    Site& site = sites_[SiteOf(use)];
    if (site.watches_left == 0)
      return has_rival && IsPowerOfEight(++shares_[{kNoStack, use.stack}]);
    --site.watches_left;
    return true;
  }

  void Watch(std::span<PastUse> uses, std::span<const std::pair<size_t, PastUse>> rivals,
             uint64_t distance, const Work& launch, Watches& watches) {
    auto& slots = context_.Part<TouchSlots>();
    const uint32_t slot = slots.Take(launch.stream);
    if ((watches.touches = slots.AddressOf(slot)) == 0) return;
    const auto watch = [&](PastUse& use, uint64_t from) {
      if (use.evidence != Evidence::kNone ||
          (use.traits & (instrument::kPlainRead | instrument::kPlainWrite)) == 0)
        return;
      const int number =
          watches.WatchTouches(*std::ranges::find(launch.uses, use.offset, &Use::offset),
                               from < use.end ? from : use.address);
      if (number < 0) return;
      use.evidence = Evidence::kTouches;
      use.certain = {from < use.end ? from : use.address};
      use.touches = slot;
      use.watch = number;
    };
    // There are few watches: first for what has a rival, from the nearest one's start, then for
    // writes.
    for (const auto& rival : rivals) {
      uint64_t from = UINT64_MAX;
      for (const auto& [index, past] : rivals) {
        if (index == rival.first)
          from = std::min(from, past.certain.address != 0 ? past.certain.address : past.address);
      }
      watch(uses[rival.first], std::max(from, uses[rival.first].address));
    }
    for (PastUse& use : uses) {
      if ((use.traits & instrument::kPlainWrite) != 0) watch(use, use.address + distance);
    }
    for (PastUse& use : uses) watch(use, use.address + distance);
  }

  void Suspect(const PastUse& past, const PastUse& use) {
    if (timeline_.has_unseen_order() || suspicions_.size() == kMostSuspicions ||
        (use.evidence == Evidence::kNone && past.identity == use.identity))
      return;
    suspicions_.push_back({past, use});
    has_suspicions_ = true;
  }

  void AddTransfer(const PastUse& use, Touches& touches, std::vector<Transfer>& transfers) {
    if (use.evidence != Evidence::kTouches) return;
    if (const uint64_t slot = context_.Part<TouchSlots>().AddressOf(use.touches))
      transfers.push_back({slot + use.watch * sizeof(Touches), &touches, sizeof(Touches)});
  }

  ContextState& context_;
  Timeline& timeline_;
  std::atomic<bool> has_suspicions_ = false;
  Mutex mutex_{LockRank::kStreamRaces};  // Guards all below.
  UseHistory history_;
  std::vector<Suspicion> suspicions_;
  absl::flat_hash_map<uint64_t, Site> sites_;
  absl::flat_hash_map<std::pair<StackId, StackId>, uint64_t>
      shares_;  // How often two stacks shared memory.
};

}  // namespace

void NoteNewStream() {
  if (GetOptions().stream_races && !PassesThroughNvidiaLibrary(CaptureStack()))
    ContextState::Current()->Part<StreamRaces>();
}

bool FollowsStreamRaces(const StreamHandle& stream) {
  return stream.state->FindPart<StreamRaces>() != nullptr ||
         (stream.stream == CU_STREAM_PER_THREAD && GetOptions().stream_races);
}

void CheckLaunchOrder(const Work& launch, const StreamHandle& stream, Watches& watches) {
  PastUses uses = UsesOf(launch);
  const bool can_watch = launch.instrumented() && launch.library_call == nullptr;
  stream.state->Part<StreamRaces>().Check(uses, stream, &launch, can_watch ? &watches : nullptr);
}

void CheckCopyOrder(const Work& copy, const StreamHandle& stream) {
  PastUses uses = UsesOf(copy);
  CheckOrder(uses, stream);
}

void CheckOrder(std::span<PastUse> uses, const StreamHandle& stream) {
  stream.state->Part<StreamRaces>().Check(uses, stream, nullptr, nullptr);
}

bool MayTellHost(const Work& launch) {
  constexpr uint64_t kLargestFlag = 64;
  return ((OtherTraits(launch) & instrument::kOrderedWrite) != 0 && !IsLibrarys(launch)) ||
         std::ranges::any_of(launch.uses, [&](const Use& use) {
           if (!use.place.host_can_touch()) return false;
           const bool is_known =
               launch.known == nullptr || launch.instrumented() || IsLibrarys(launch);
           const uint8_t traits = is_known ? use.traits : uint8_t{kAnyWrite};
           return (traits &
                   (use.place.end - use.place.begin <= kLargestFlag || use.place.is_on_host()
                        ? kAnyWrite
                        : instrument::kOrderedWrite)) != 0;
         });
}

bool MayWaitUnseen(const Work& launch) {
  const auto polls_host = [&](const Use& use) {
    return use.place.host_can_touch() && ((use.traits & kPolls) != 0 || !launch.instrumented());
  };
  return ((OtherTraits(launch) & kPolls) != 0 || std::ranges::any_of(launch.uses, polls_host)) &&
         !IsLibrarys(launch);
}

void SettleStreamRaces() {
  ContextState::ForEach<StreamRaces>([](StreamRaces& races) { races.Settle(); });
}

}  // namespace cudaguard
