#include "calls/races/use_history.h"

#include <algorithm>
#include <utility>

#include "instrument/device/kernel_layout.h"

namespace cudaguard {
namespace {

// Enough for a few chunks in each of many streams.
constexpr size_t kMostUses = 32;

}  // namespace

PastUse PastUse::Of(const Work& work, const Use& use) {
  const LibraryCall* call = work.library_call.get();
  return {.address = use.address,
          .certain = use.certain,
          .begin = use.place.begin,
          .end = use.place.end,
          .identity = use.place.identity,
          .api = call != nullptr ? call->api : work.api,
          .operand = use.name,
          .kernel = call != nullptr ? nullptr : work.known,
          .stream = work.stream,
          .stack = work.stack,
          .thread = work.thread,
          .offset = use.offset,
          .traits = use.traits,
          .evidence = use.certain.empty() ? Evidence::kNone : Evidence::kExtent,
          .in_block = use.place.in_block};
}

UseHistory::Entry& UseHistory::EntryFor(const PastUse& use) {
  auto old = by_begin_.lower_bound(use.begin);
  if (old != by_begin_.end() && old->first == use.begin && old->second.end == use.end) {
    // The driver itself orders the owners of any other memory.
    if (std::exchange(old->second.identity, use.identity) != use.identity && !use.in_block)
      old->second.uses.clear();
    return old->second;
  }
  if (old != by_begin_.begin() && std::prev(old)->second.end > use.begin) --old;
  Entry entry{use.end, use.identity};
  std::optional<Entry> above;
  while (old != by_begin_.end() && old->first < use.end) {
    Entry& earlier = old->second;
    if (use.in_block) entry.uses.insert(entry.uses.end(), earlier.uses.begin(), earlier.uses.end());
    if (earlier.end > use.end) above = earlier;
    earlier.end = use.begin;
    old = old->first < use.begin ? std::next(old) : by_begin_.erase(old);
  }
  if (entry.uses.size() > kMostUses)
    entry.uses.erase(entry.uses.begin(), entry.uses.end() - kMostUses);
  if (above) by_begin_[use.end] = std::move(*above);
  return by_begin_[use.begin] = std::move(entry);
}

bool UseHistory::HasOtherStreams(const PastUse& use) {
  return std::ranges::any_of(EntryFor(use).uses, [&](const PastUse& past) {
    return past.point.stream != use.point.stream;
  });
}

void UseHistory::ForEachUnordered(const PastUse& use, const StreamClock& unordered,
                                  absl::FunctionRef<void(const PastUse&)> visit) {
  if (unordered.empty()) return;
  for (const PastUse& past : EntryFor(use).uses) {
    const auto* since = std::ranges::find(unordered, past.point.stream, &StreamPoint::stream);
    if (since != unordered.end() && past.point.sequence > since->sequence && past.begin < use.end &&
        use.begin < past.end)
      visit(past);
  }
}

void UseHistory::Add(const PastUse& use) {
  std::vector<PastUse>& uses = EntryFor(use).uses;
  // Whatever races with an earlier use like it also races with this one.
  const auto alike = std::find_if(uses.rbegin(), uses.rend(), [&](const PastUse& past) {
    return past.point.stream == use.point.stream && past.address == use.address &&
           past.traits == use.traits && past.evidence == use.evidence &&
           past.certain.end() == use.certain.end() &&
           (use.evidence != Evidence::kTouches || past.identity != use.identity);
  });
  if (alike != uses.rend()) {
    *alike = use;
    return;
  }
  if (uses.size() == kMostUses)
    uses.erase(std::ranges::min_element(uses, {},
                                        [](const PastUse& past) { return past.point.sequence; }));
  uses.push_back(use);
}

void UseHistory::Sweep(absl::FunctionRef<bool(StreamPoint)> is_finished) {
  constexpr size_t kLeastToSweep = 2048;
  if (by_begin_.size() < std::max(kLeastToSweep, 2 * size_after_sweep_)) return;
  absl::erase_if(by_begin_, [&](const auto& entry) {
    return std::ranges::all_of(entry.second.uses, is_finished, &PastUse::point);
  });
  size_after_sweep_ = by_begin_.size();
}

bool MayConflict(const PastUse& a, const PastUse& b) {
  constexpr uint8_t kPlain = instrument::kPlainRead | instrument::kPlainWrite;
  return (a.traits & kPlain) != 0 && (b.traits & kPlain) != 0 &&
         ((a.traits | b.traits) & instrument::kPlainWrite) != 0;
}

}  // namespace cudaguard
