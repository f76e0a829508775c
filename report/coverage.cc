#include "report/coverage.h"

#include <array>
#include <map>
#include <mutex>
#include <new>
#include <string>

#include "base/immortal.h"

namespace cudaguard {
namespace {

struct Gap {
  std::string text;
  GapNotice notice = GapNotice::kPrinted;
  std::atomic<uint64_t> count{0};
};

struct Gaps {
  std::mutex mutex;
  std::map<std::string, Gap> by_id;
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
  const auto [entry, is_new] = gaps.by_id.try_emplace(std::string(id));
  if (is_new) {
    entry->second.text = std::string(text);
    entry->second.notice = notice;
  }
  return entry->second.count;
}

CoverageCounts CoverageSoFar() {
  CoverageCounts counts{.launches_exact = Launches(Coverage::kExact),
                        .launches_guarded = Launches(Coverage::kGuarded),
                        .launches_unchecked = Launches(Coverage::kUnchecked)};
  Gaps& gaps = Immortal<Gaps>();
  const std::lock_guard lock(gaps.mutex);
  for (const auto& [id, gap] : gaps.by_id) {
    if (gap.count == 0) continue;
    counts.reasons.push_back({id, gap.text, gap.count, gap.notice == GapNotice::kJsonOnly});
  }
  return counts;
}

void ResetCoverage() {
  for (auto& count : launches) count = 0;
  Gaps& gaps = Immortal<Gaps>();
  new (&gaps.mutex) std::mutex;  // A thread that the child lacks may have held it.
  for (auto& [id, gap] : gaps.by_id) gap.count = 0;
}

}  // namespace cudaguard
