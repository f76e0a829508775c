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
#include "kernels/table_mirror.h"
#include "report/reporter.h"
#include "report/text.h"
#include "shadow/shadow_table.h"
#include "timeline/blame.h"
#include "timeline/streams.h"
#include "timeline/suspects.h"

namespace cudaguard {
namespace {

// Launches past this many wait for the free or the exit.
constexpr size_t kMostDueLaunches = 4096;

struct Schedule {
  Mutex mutex{LockRank::kCanarySchedule};
  std::unordered_map<uint64_t, Work> due;  // By signature.
  Sequence newest_due = 0;
  std::array<uint64_t, 4096> seen_sites{};
  TimeBudget budget{std::chrono::milliseconds(50), 3};
};

template <typename Visit>
void ForEachArgument(const Work& launch, Visit visit) {
  for (const Work& kernel : launch.kernels()) {
    if (!kernel.instrumented()) ForEachAllocationOf(kernel, visit);
  }
}

// Those that were given the allocation or, if none was, all: a pointer can come from memory too.
Suspects SuspectsOf(const CanaryDamage& damage) {
  Suspects suspects = UninstrumentedSince(damage.clean_at);
  for (Suspect& suspect : suspects) {
    ForEachArgument(suspect.launch, [&](const Allocation& argument) {
      suspect.candidate |= argument.allocated_at == damage.allocation.allocated_at;
    });
  }
  if (PrimeSuspect(suspects) != nullptr) {
    std::erase_if(suspects, [](const Suspect& suspect) { return !suspect.candidate; });
  }
  for (Suspect& suspect : suspects) suspect.candidate = true;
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
       AllCanaries().Check(allocations, suspect, UninstrumentedFinishedUpTo())) {
    if (Mirror().WasWrittenOutside(damage.allocation)) continue;
    const Suspects suspects = SuspectsOf(damage);
    const Suspect* prime = PrimeSuspect(suspects);
    const bool before = damage.first < damage.allocation.address;
    Report({Kind::kOutOfBoundsWrite, prime != nullptr ? prime->launch.stack : kNoStack,
            absl::HashOf(damage.allocation.stack, before)},
           [&] { return DescribeDamage(damage, suspects); });
  }
}

}  // namespace

void FinishAndCheckCanaries(const StreamClock& finished) {
  // No canary has been at risk yet.
  if (Timeline::LastUninstrumented() == 0) return FinishWork(finished, [](const Work&) {});
  auto& schedule = Immortal<Schedule>();
  std::unique_lock lock(schedule.mutex);
  bool new_site = false;
  FinishWork(finished, [&](const Work& launch) {
    const uint64_t site = absl::HashOf(launch.stack, launch.function, launch.nodes.get());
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
  const Sequence suspect = Timeline::LastUninstrumented();
  if (suspect != 0) Check(allocations, suspect);
}

void CheckCanariesOf(CUcontext context) {
  const Sequence suspect = Timeline::LastUninstrumented();
  if (suspect == 0 || HasFaulted()) return;
  Check(Shadow().Select([&](const Allocation& allocation) {
    return allocation.context == context && allocation.allocated_at < suspect;
  }),
        suspect);
}

}  // namespace cudaguard
