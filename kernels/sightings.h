// Makes verdicts of what patched machine code has seen. Pure.
#pragma once

#include "instrument/device/abi.h"
#include "instrument/device/kernel_layout.h"

namespace cudaguard {

// The site that made the sighting; null if the kernel has none such.
const instrument::Patches::Site* FindSite(const instrument::Patches& patches,
                                          const instrument::Sighting& sighting);

// The record that a rewritten kernel would have written. Its `site` is an index into the patches'
// sites, and its `tally` one into the kernel's roots, or kNoSite.
instrument::Record JudgeSighting(const instrument::Sighting& sighting,
                                 const instrument::Patches& patches,
                                 const instrument::Patches::Site& site);

}  // namespace cudaguard
