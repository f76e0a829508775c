#include "kernels/watches.h"

#include <algorithm>

namespace cudaguard {

using instrument::RootBounds;

int Watches::Add(const Entry& entry) {
  // With fewer bytes there are no empty bounds that tell whose they are.
  const bool is_too_small = entry.watch.whole.end - entry.watch.whole.begin < 2;
  if (is_too_small || entries_.size() == instrument::kMaxWatches) return -1;
  entries_.push_back(entry);
  return static_cast<int>(entries_.size()) - 1;
}

int Watches::WatchTouches(const Use& use, uint64_t from) {
  // Enough to reach past the border that a stencil leaves out.
  constexpr uint64_t kBytesAtRoot = 16 << 10;
  const RootBounds whole = {use.place.begin, use.place.end};
  if (from == use.address)
    return Add({{whole, from}, {from + kBytesAtRoot, whole.end}, use.offset});
  // The device keeps a distance in 32 bits.
  return whole.end - from > UINT32_MAX ? -1 : Add({{whole, from}, {whole.begin, from}, use.offset});
}

int Watches::WatchUnwritten(const Place& place, uint64_t root, RootBounds unwritten,
                            uint64_t written_bits) {
  const RootBounds below = {place.begin, unwritten.begin}, above = {unwritten.end, place.end};
  const bool is_below =
      root < below.end || (root < above.begin && below.end - below.begin > above.end - above.begin);
  return Add({{{place.begin, place.end}, place.end, unwritten, written_bits},
              is_below ? below : above,
              kEveryRoot});
}

RootBounds Watches::Narrow(uint32_t offset, RootBounds whole, bool sees_unwritten) const {
  RootBounds bounds = whole;
  for (const Entry& entry : entries_) {
    if (entry.watch.whole.begin != whole.begin || entry.watch.whole.end != whole.end ||
        (entry.root_offset == kEveryRoot ? !sees_unwritten
                                         : entry.root_offset != static_cast<int32_t>(offset)))
      continue;
    bounds = {std::max(bounds.begin, entry.fast.begin), std::min(bounds.end, entry.fast.end)};
    if (bounds.begin >= bounds.end) return {whole.begin + 1, whole.begin + 1};
  }
  return bounds;
}

void Watches::CopyTo(instrument::LaunchHeader& header) const {
  header.touches = touches;
  header.sample = sample;
  std::ranges::transform(entries_, header.watches, &Entry::watch);
}

}  // namespace cudaguard
