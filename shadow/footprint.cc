#include "shadow/footprint.h"

#include <algorithm>

namespace cudaguard {
namespace {

bool HasHoles(const Footprint& footprint) {
  return footprint.rows > 1 && footprint.pitch > footprint.row_bytes;
}

// The first of its bytes from `address` on, which may be past its end.
uint64_t NextByte(const Footprint& footprint, uint64_t address) {
  if (address <= footprint.address) return footprint.address;
  if (!HasHoles(footprint)) return address;
  const uint64_t column = (address - footprint.address) % footprint.pitch;
  return column < footprint.row_bytes ? address : address - column + footprint.pitch;
}

}  // namespace

std::optional<uint64_t> CommonByte(const Footprint& a, const Footprint& b) {
  // With one pitch, all rows meet alike.
  const int most_steps = HasHoles(a) && HasHoles(b) && a.pitch == b.pitch ? 3 : 1000;
  const uint64_t end = std::min(a.end(), b.end());
  uint64_t at = std::max(a.address, b.address);
  for (int step = 0; step < most_steps && at < end; ++step) {
    const uint64_t next = NextByte(b, NextByte(a, at));
    if (next == at) return at;
    at = next;
  }
  return std::nullopt;
}

}  // namespace cudaguard
