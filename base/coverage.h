// Counts what was and was not checked, for the summary. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "report/records.h"

namespace cudaguard {

enum class Coverage : uint8_t {
  kExact,      // The kernel carries inline checks.
  kGuarded,    // Guards or canaries watch its buffers.
  kUnchecked,  // Nothing does.
};

void CountLaunches(Coverage coverage, uint64_t count = 1);

// Only a gap that the user can do something about is worth a line on stderr.
enum class GapNotice : uint8_t { kPrinted, kJsonOnly };

// The counter for one reason why something went unchecked or was checked less well; the summary
// lists those above 0. `id` is stable, such as "no-ptx". `text` says what, why and what would fix
// it. The reference stays valid, so a hot path looks it up once.
std::atomic<uint64_t>& CoverageGap(absl::string_view id, absl::string_view text,
                                   GapNotice notice = GapNotice::kPrinted);

CoverageCounts CoverageSoFar();

// For a forked child, which answers only for its own work.
void ResetCoverage();

}  // namespace cudaguard
