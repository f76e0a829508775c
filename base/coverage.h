// Counts what was and was not checked, for the summary. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

// How well one launch is checked, best first.
enum class Coverage : uint8_t {
  kExact,      // Each of its memory accesses is tested.
  kPartial,    // The same, but for some kinds of access.
  kGuarded,    // An overrun of its arrays would meet a guard or a canary.
  kUnchecked,  // Nothing watches it.
};

// Whether the kernel carries checks of its own.
constexpr bool IsInstrumented(Coverage coverage) { return coverage <= Coverage::kPartial; }

void CountLaunches(Coverage coverage, uint64_t count = 1);

// A call whose operands were checked, which stands in for checks in its kernels.
void CountCheckedCublasCall();
// A launch that also has checks for races and unwritten memory.
void CountSampledLaunch();

enum class Gap : uint8_t {
#define CUDAGUARD_GAP(name, id, notice, wording, advice) name,
#include "base/gaps/gaps.inc"
#undef CUDAGUARD_GAP
};

// The summary lists each counter that is above 0. References stay valid.
std::atomic<uint64_t>& GapCounter(Gap gap);
// For a gap whose wording has $0 and $1. Takes a lock, so a hot path looks its counter up once.
std::atomic<uint64_t>& GapCounter(Gap gap, absl::string_view first, absl::string_view second = "");

// Whether the gap gets a line in the text report, and not only an entry in the JSON.
bool IsPrinted(Gap gap);

struct CoverageReason {
  std::string id;
  std::string text;
  uint64_t count = 0;
  bool minor = false;  // It is left out of the text report.
};

struct CoverageCounts {
  uint64_t launches_exact = 0;
  uint64_t launches_partial = 0;
  uint64_t launches_guarded = 0;
  uint64_t launches_unchecked = 0;
  uint64_t launches_sampled = 0;  // They are among the exact and partial ones.
  uint64_t cublas_calls_checked = 0;
  std::vector<CoverageReason> reasons;  // Sorted by id and text.
};

CoverageCounts CoverageSoFar();

// For a forked child, which answers only for its own work.
void ResetCoverage();

}  // namespace cudaguard
