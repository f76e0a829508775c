// What a kernel with patched machine code is told at each launch. See instrument/device/sighting.h.
#pragma once

#include <span>

#include "absl/container/inlined_vector.h"
#include "instrument/device/kernel_layout.h"
#include "instrument/device/sighting.h"

namespace cudaguard {

// Beyond every address. Kernels compare bounds as doubles, so none may look negative or like a NaN.
inline constexpr uint64_t kAboveAll = uint64_t{1} << 57;

struct RootAtLaunch {
  instrument::RootFacts facts;
  bool is_invalid = false;  // Null, freed or unreachable, if it is a pointer at all.
};

using Intervals = absl::InlinedVector<instrument::Interval, instrument::kMostRootsOfSite>;

// Whether the sites of these roots can be checked: not if their memory is unknown.
bool CanCheck(std::span<const RootAtLaunch> roots);

// One for each of the window's `roots`. Both their lowest and their highest ends ascend.
Intervals IntervalsOf(const instrument::Patches::Window& window,
                      std::span<const RootAtLaunch> roots);

}  // namespace cudaguard
