#include "instrument/ptx/access_list.h"

#include <bit>
#include <optional>

namespace cudaguard::instrument {
namespace {

bool IsKnownAligned(const Access& access, const Values& values) {
  const int needed = std::countr_zero(access.alignment);
  return values.TrailingZeros(*access.base) >= needed && access.offset % access.alignment == 0;
}

bool IsKnownInBounds(const Access& access, const Origin& origin, const Values& values) {
  const std::optional<Range> range = values.RangeOf(*access.base);
  if (!range || origin.kind != Origin::kVariable || range->variable != origin.variable ||
      access.size_register != kNoReg) {
    return false;
  }
  return range->low + access.offset >= static_cast<int64_t>(origin.begin) &&
         range->high + access.offset + access.size <= static_cast<int64_t>(origin.end);
}

}  // namespace

AccessList ListAccesses(const Function& function, const Values& values, Provenance& provenance) {
  AccessList list;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const Accesses accesses = AccessesOf(function.body[i], values);
    if (accesses.has_unknown) list.unknown.push_back(i);
    for (const Access& access : accesses.known) {
      const Origin origin = provenance.Trace(*access.base);
      list.known.push_back({.statement = i,
                            .access = access,
                            .origin = origin,
                            .known_aligned = IsKnownAligned(access, values),
                            .known_in_bounds = IsKnownInBounds(access, origin, values)});
    }
  }
  return list;
}

}  // namespace cudaguard::instrument
