#include "base/coverage.h"

#include <array>
#include <map>
#include <mutex>
#include <new>
#include <string>

#include "base/immortal.h"

namespace cudaguard {
namespace {

struct Gap {
  GapNotice notice = GapNotice::kPrinted;
  std::atomic<uint64_t> count{0};
};

struct Gaps {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, Gap> by_id_and_text;
};

std::array<std::atomic<uint64_t>, 3> launches;

std::atomic<uint64_t>& Launches(Coverage coverage) {
  return launches[static_cast<size_t>(coverage)];
}

}  // namespace

void CountLaunches(Coverage coverage, uint64_t count) {
  Launches(coverage).fetch_add(count, std::memory_order_relaxed);
}

std::atomic<uint64_t>& CoverageGap(absl::string_view id, absl::string_view text, GapNotice notice) {
  Gaps& gaps = Immortal<Gaps>();
  const std::lock_guard lock(gaps.mutex);
  const auto [entry, is_new] =
      gaps.by_id_and_text.try_emplace({std::string(id), std::string(text)});
  if (is_new) entry->second.notice = notice;
  return entry->second.count;
}

CoverageCounts CoverageSoFar() {
  CoverageCounts counts{.launches_exact = Launches(Coverage::kExact),
                        .launches_guarded = Launches(Coverage::kGuarded),
                        .launches_unchecked = Launches(Coverage::kUnchecked)};
  Gaps& gaps = Immortal<Gaps>();
  const std::lock_guard lock(gaps.mutex);
  for (const auto& [key, gap] : gaps.by_id_and_text) {
    if (gap.count == 0) continue;
    counts.reasons.push_back(
        {key.first, key.second, gap.count, gap.notice == GapNotice::kJsonOnly});
  }
  return counts;
}

void ResetCoverage() {
  for (auto& count : launches) count = 0;
  Gaps& gaps = Immortal<Gaps>();
  new (&gaps.mutex) std::mutex;  // A thread that the child lacks may have held it.
  for (auto& [key, gap] : gaps.by_id_and_text) gap.count = 0;
}

}  // namespace cudaguard
