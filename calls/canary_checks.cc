#include "calls/canary_checks.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <unordered_map>

#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "allocator/canaries.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/options.h"
#include "base/time_budget.h"
#include "calls/synchronization.h"
#include "report/reporter.h"
#include "report/text.h"
#include "shadow/shadow_table.h"
#include "timeline/blame.h"
#include "timeline/flight_recorder.h"

namespace cudaguard {
namespace {

// Launches past this many wait for the free or the exit.
constexpr size_t kMostDueLaunches = 4096;

struct Schedule {
  Mutex mutex{LockRank::kCanarySchedule};
  std::unordered_map<uint64_t, LaunchRecord> due;  // By signature.
  Sequence newest_due = 0;
  std::array<uint64_t, 4096> seen_sites{};
  TimeBudget budget{std::chrono::milliseconds(50), 3};
};

template <typename Visit>
void ForEachArgument(const LaunchRecord& launch, Visit visit) {
  for (const KernelRun& run : launch.runs()) {
    if (!run.exact) ForEachOuterAllocation(run, visit);
  }
}

// Those that were given the allocation or, if none was, all: a pointer can come from memory too.
Suspects SuspectsOf(const CanaryDamage& damage) {
  Suspects suspects;
  for (LaunchRecord& launch : Recorder().UncheckedSince(damage.clean_at)) {
    bool given = false;
    ForEachArgument(launch, [&](const Allocation& argument) {
      given |= argument.allocated_at == damage.allocation.allocated_at;
    });
    suspects.launches.push_back({std::move(launch), given});
  }
  if (PrimeSuspect(suspects) != nullptr) {
    std::erase_if(suspects.launches,
                  [](const Suspects::Launch& launch) { return !launch.candidate; });
  }
  for (Suspects::Launch& launch : suspects.launches) launch.candidate = true;
  return suspects;
}

Finding DescribeDamage(const CanaryDamage& damage, const Suspects& suspects) {
  const Allocation& allocation = damage.allocation;
  const auto offset = static_cast<int64_t>(damage.first - allocation.address);
  Finding finding{.kind = Kind::kOutOfBoundsWrite,
                  .access = AccessInfo{damage.first, damage.bytes, offset},
                  .allocation = Describe(allocation)};
  const std::string culprit = AssignBlame(suspects, finding);
  const uint64_t reach = offset < 0 ? -offset : damage.first + damage.bytes - allocation.end();
  finding.message =
      absl::StrFormat("%s wrote %s %s %s of a %d-byte allocation", culprit,
                      damage.reaches_edge ? "at least" : "up to", Counted(reach, "byte"),
                      offset < 0 ? "before the start" : "past the end", allocation.size);
  finding.details.push_back(
      {"canary", absl::StrFormat("changed from offset %d to %d since it was last found clean",
                                 offset, offset + static_cast<int64_t>(damage.bytes) - 1)});
  return finding;
}

void Check(std::span<const Allocation> allocations, Sequence suspect) {
  for (const CanaryDamage& damage :
       AllCanaries().Check(allocations, suspect, Recorder().UncheckedFinishedUpTo())) {
    const Suspects suspects = SuspectsOf(damage);
    const Suspects::Launch* prime = PrimeSuspect(suspects);
    const bool before = damage.first < damage.allocation.address;
    Report({Kind::kOutOfBoundsWrite, prime != nullptr ? prime->record.run.stack : kNoStack,
            absl::HashOf(damage.allocation.stack, before)},
           [&] { return DescribeDamage(damage, suspects); });
  }
}

}  // namespace

void FinishAndCheckCanaries(const StreamClock& finished) {
  // No canary has been at risk yet.
  if (Recorder().LastUnchecked() == 0)
    return Recorder().Finish(finished, [](const LaunchRecord&) {});
  auto& schedule = Immortal<Schedule>();
  std::unique_lock lock(schedule.mutex);
  bool new_site = false;
  Recorder().Finish(finished, [&](const LaunchRecord& launch) {
    const uint64_t site = absl::HashOf(launch.run.stack, launch.run.function, launch.graph.get());
    new_site |= std::exchange(schedule.seen_sites[site % schedule.seen_sites.size()], site) != site;
    schedule.newest_due = std::max(schedule.newest_due, launch.sequence);
    if (schedule.due.size() < kMostDueLaunches)
      schedule.due.try_emplace(launch.Signature(), launch);
  });
  if (schedule.due.empty()) return;
  const auto start = TimeBudget::Clock::now();
  if (!schedule.budget.Available(start) && !new_site && !GetOptions().sync_launches) return;
  const auto due = std::exchange(schedule.due, {});
  const Sequence suspect = schedule.newest_due;
  lock.unlock();

  std::map<uint64_t, Allocation> by_address;
  for (const auto& [signature, launch] : due) {
    ForEachArgument(launch, [&](const Allocation& argument) {
      by_address.emplace(argument.address, argument);
    });
  }
  std::vector<Allocation> reached;
  for (const auto& [address, allocation] : by_address) reached.push_back(allocation);
  Check(reached, suspect);
  lock.lock();
  schedule.budget.Spend(TimeBudget::Clock::now() - start);
}

void CheckCanariesOf(std::span<const Allocation> allocations) {
  const Sequence suspect = Recorder().LastUnchecked();
  if (suspect != 0) Check(allocations, suspect);
}

void CheckCanariesOf(CUcontext context) {
  const Sequence suspect = Recorder().LastUnchecked();
  if (suspect == 0 || HasFaulted()) return;
  Check(Shadow().Select([&](const Allocation& allocation) {
    return allocation.context == context && allocation.allocated_at < suspect;
  }),
        suspect);
}

}  // namespace cudaguard
