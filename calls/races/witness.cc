#include "calls/races/witness.h"

#include "absl/container/inlined_vector.h"
#include "instrument/device/kernel_layout.h"

namespace cudaguard {
namespace {

struct Known {
  Footprint bytes;
  Witness::Side side;
};

absl::InlinedVector<Known, 2> KnownBytes(const PastUse& use, instrument::Touches touches,
                                         const PastUse& other) {
  // Anything this small may be a flag that a kernel seldom sets.
  constexpr uint64_t kLargestFlag = 64;
  const Witness::Side side{(use.traits & instrument::kPlainWrite) != 0};
  const uint64_t size = use.end - use.begin;
  absl::InlinedVector<Known, 2> known;
  if (use.evidence == Evidence::kExtent) known.push_back({use.certain, side});
  if (use.evidence == Evidence::kPointer && size > kLargestFlag)
    known.push_back({{use.address, 1}, side});
  if (use.evidence == Evidence::kSomewhere && size > kLargestFlag &&
      other.evidence == Evidence::kExtent && other.certain.rows * other.certain.row_bytes >= size &&
      other.certain.pitch <= other.certain.row_bytes)
    known.push_back({{use.address, 1}, side});
  if (use.evidence != Evidence::kTouches) return known;
  for (const auto& [touch, writes] : {std::pair(touches.write, true), {touches.read, false}}) {
    const uint32_t distance = ~(touch >> 32);
    if (touch != 0)
      known.push_back(
          {{use.certain.address + distance, 1}, {writes, static_cast<uint32_t>(touch)}});
  }
  return known;
}

}  // namespace

std::optional<Witness> FindWitness(const PastUse& earlier, instrument::Touches earlier_touches,
                                   const PastUse& later, instrument::Touches later_touches) {
  for (const Known& first : KnownBytes(earlier, earlier_touches, later)) {
    for (const Known& second : KnownBytes(later, later_touches, earlier)) {
      if (!first.side.writes && !second.side.writes) continue;
      if (const std::optional<uint64_t> byte = CommonByte(first.bytes, second.bytes))
        return Witness{*byte, first.side, second.side};
    }
  }
  return std::nullopt;
}

}  // namespace cudaguard
