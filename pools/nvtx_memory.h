// Pools that describe their blocks with NVTX's memory annotations (nvtx3/nvToolsExtMem.h).
#pragma once

namespace cudaguard {

// Has NVTX load this library as its tool, unless the user has named another.
void OfferNvtxMemoryTool();

}  // namespace cudaguard
