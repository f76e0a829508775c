#include "timeline/suspects.h"

#include <algorithm>

namespace cudaguard {
namespace {

Suspects Gather(absl::FunctionRef<void(Timeline&, Suspects&)> add) {
  Suspects suspects;
  ContextState::ForEach<Timeline>([&](Timeline& timeline) { add(timeline, suspects); });
  std::ranges::sort(suspects, {}, [](const Suspect& suspect) { return suspect.launch.sequence; });
  return suspects;
}

}  // namespace

Suspects SuspectsOfFault() {
  Suspects suspects =
      Gather([](Timeline& timeline, Suspects& all) { timeline.AddSuspectsOfFault(all); });
  // Each context brought a history of its own.
  const uint64_t before = std::ranges::find(suspects, true, &Suspect::candidate) - suspects.begin();
  const uint64_t surplus = before - std::min(before, Timeline::kLaunchesOfHistory);
  suspects.erase(suspects.begin(), suspects.begin() + surplus);
  return suspects;
}

Suspects UninstrumentedSince(Sequence sequence) {
  return Gather(
      [&](Timeline& timeline, Suspects& all) { timeline.AddUninstrumentedSince(sequence, all); });
}

Sequence UninstrumentedFinishedUpTo() {
  Sequence finished = Timeline::LastUninstrumented();
  ContextState::ForEach<Timeline>([&](Timeline& timeline) {
    finished = std::min(finished, timeline.OldestUnfinishedUninstrumented() - 1);
  });
  return finished;
}

}  // namespace cudaguard
