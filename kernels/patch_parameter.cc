#include "kernels/patch_parameter.h"

#include <algorithm>

namespace cudaguard {
namespace {

using instrument::Interval;

constexpr Interval kEverything = {0, kAboveAll}, kNothing = {kAboveAll, kAboveAll};

}  // namespace

bool CanCheck(std::span<const RootAtLaunch> roots) {
  return std::ranges::any_of(
      roots, [](const RootAtLaunch& root) { return root.facts.end != 0 || root.is_invalid; });
}

Intervals IntervalsOf(const instrument::Patches::Window& window,
                      std::span<const RootAtLaunch> roots) {
  Intervals intervals;
  for (const RootAtLaunch& root : roots) {
    const Interval interval = {root.facts.begin - window.low, root.facts.end - window.high};
    if (root.facts.end != 0 && interval.lowest <= interval.highest && interval.highest < kAboveAll)
      intervals.push_back(interval);
  }
  if (intervals.empty()) intervals.push_back(CanCheck(roots) ? kNothing : kEverything);
  std::ranges::sort(intervals, {}, &Interval::lowest);
  for (size_t i = 1; i < intervals.size(); ++i) {
    intervals[i].highest = std::max(intervals[i].highest, intervals[i - 1].highest);
  }
  intervals.resize(roots.size(), Interval(intervals.back()));
  return intervals;
}

}  // namespace cudaguard
