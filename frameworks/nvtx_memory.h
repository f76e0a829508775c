// Pools that describe their blocks with NVTX's memory annotations (nvtx3/nvToolsExtMem.h).
#pragma once

struct nvtxExtModuleInfo_t;

namespace cudaguard {

// Has NVTX load this library as its tool, unless the user has named another.
void OfferNvtxMemoryTool();

// Fills in the functions of the memory extension. False for any other.
bool ServeNvtxExtension(nvtxExtModuleInfo_t* module);

}  // namespace cudaguard
