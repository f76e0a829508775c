#include "base/coverage.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <tuple>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

struct Declaration {
  enum Notice : uint8_t { kPrinted, kJsonOnly };

  const char* id;
  Notice notice;
  const char* wording;
  const char* advice;
};

constexpr Declaration kGaps[] = {
#define CUDAGUARD_GAP(name, id, notice, wording, advice) {id, Declaration::notice, wording, advice},
#include "base/gaps/gaps.inc"
#undef CUDAGUARD_GAP
};

using FilledInGap = std::tuple<Gap, std::string, std::string>;

struct FilledInCounters {
  Mutex mutex{LockRank::kLeaf};
  absl::node_hash_map<FilledInGap, std::atomic<uint64_t>> counts ABSL_GUARDED_BY(mutex);
};

std::array<std::atomic<uint64_t>, std::size(kGaps)> plain_counters;
std::array<std::atomic<uint64_t>, static_cast<size_t>(Coverage::kUnchecked) + 1> launches;
std::atomic<uint64_t> checked_cublas_calls, sampled_launches;

std::atomic<uint64_t>& Launches(Coverage coverage) {
  return launches[static_cast<size_t>(coverage)];
}

CoverageReason Describe(const FilledInGap& filled_in, uint64_t count) {
  const auto& [gap, first, second] = filled_in;
  const Declaration& declared = kGaps[static_cast<size_t>(gap)];
  std::string text = absl::StrReplaceAll(declared.wording, {{"$0", first}, {"$1", second}});
  if (*declared.advice != '\0') absl::StrAppend(&text, "; ", declared.advice);
  return {declared.id, std::move(text), count, !IsPrinted(gap)};
}

}  // namespace

void CountLaunches(Coverage coverage, uint64_t count) {
  Launches(coverage).fetch_add(count, std::memory_order_relaxed);
}

void CountSampledLaunch() { sampled_launches.fetch_add(1, std::memory_order_relaxed); }

void CountCheckedCublasCall() { checked_cublas_calls.fetch_add(1, std::memory_order_relaxed); }

std::atomic<uint64_t>& GapCounter(Gap gap) { return plain_counters[static_cast<size_t>(gap)]; }

std::atomic<uint64_t>& GapCounter(Gap gap, absl::string_view first, absl::string_view second) {
  auto& counters = Immortal<FilledInCounters>();
  const std::lock_guard lock(counters.mutex);
  return counters.counts[FilledInGap(gap, first, second)];
}

bool IsPrinted(Gap gap) { return kGaps[static_cast<size_t>(gap)].notice == Declaration::kPrinted; }

CoverageCounts CoverageSoFar() {
  CoverageCounts coverage{.launches_exact = Launches(Coverage::kExact),
                          .launches_partial = Launches(Coverage::kPartial),
                          .launches_guarded = Launches(Coverage::kGuarded),
                          .launches_unchecked = Launches(Coverage::kUnchecked),
                          .launches_sampled = sampled_launches,
                          .cublas_calls_checked = checked_cublas_calls};
  const auto add = [&](const FilledInGap& gap, uint64_t count) {
    if (count != 0) coverage.reasons.push_back(Describe(gap, count));
  };
  for (size_t index = 0; index < plain_counters.size(); ++index) {
    add({static_cast<Gap>(index), "", ""}, plain_counters[index]);
  }
  auto& counters = Immortal<FilledInCounters>();
  const std::lock_guard lock(counters.mutex);
  for (const auto& [gap, count] : counters.counts) add(gap, count);
  std::ranges::sort(coverage.reasons, {},
                    [](const CoverageReason& reason) { return std::tie(reason.id, reason.text); });
  return coverage;
}

void ResetCoverage() {
  for (auto& count : launches) count = 0;
  checked_cublas_calls = sampled_launches = 0;
  for (auto& count : plain_counters) count = 0;
  auto& counters = Immortal<FilledInCounters>();
  new (&counters.mutex) Mutex(LockRank::kLeaf);  // A thread that the child lacks may have held it.
  for (auto& [gap, count] : counters.counts) count = 0;
}

}  // namespace cudaguard
