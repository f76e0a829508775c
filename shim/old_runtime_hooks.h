// Takes over the functions by which CUDA runtimes before 12 load their modules.
//
// Those are in one of the driver's tables for its own libraries. No header describes it, but it
// cannot change, as old binaries depend on it. It serves static, shared and stripped runtimes
// alike, and unlike the program's own file it tells which module each image becomes, and when.
#pragma once

#include "shim/hook.h"

namespace cudaguard {

CUresult GetExportTable(const Call& call, const void** table, const CUuuid* id);

}  // namespace cudaguard
