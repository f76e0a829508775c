// Chooses which loaded pointers share a cache of looked-up bounds.
//
// Unrolling makes many loads of one, and a cache for each would take four registers and a lookup.
// But pointers that are used side by side must not share, or each would push the other out.
#pragma once

#include <map>
#include <tuple>

#include "instrument/ptx/provenance.h"

namespace cudaguard::instrument {

class CacheOwners {
 public:
  CacheOwners(const Function& function, const Values& values, const Provenance& provenance);

  // The register whose cache serves for `owner`, an Origin::owner that has been traced.
  Reg SharedBy(Reg owner);

 private:
  // What the pointer is loaded from, and its place in a variable or a vector.
  using Source = std::tuple<Origin::Kind, const Variable*, int64_t, int64_t>;

  Reg Choose(Reg owner);

  const Function& function_;
  const Values& values_;
  const Provenance& provenance_;
  std::vector<int> calls_before_;  // For each statement.
  std::map<Reg, Reg> chosen_;
  std::map<std::pair<Source, int>, int> loads_since_call_;
  std::map<std::pair<Source, int>, Reg> by_turn_;
};

}  // namespace cudaguard::instrument
