// Legacy IPC for guarded memory, which the driver refuses: the handle tells another process under
// cudaguard where to fetch the pages. Thread-safe.
#pragma once

#include <cuda.h>

#include <optional>

#include "absl/functional/function_ref.h"
#include "shadow/allocation.h"

namespace cudaguard {

// For a live allocation that is not in the native tier.
CUresult ExportGuarded(const Allocation& allocation, CUipcMemHandle* handle);

// These two give nullopt for what is the driver's own.
std::optional<CUresult> OpenGuarded(const CUipcMemHandle& handle, const char* api,
                                    CUdeviceptr* address);
std::optional<CUresult> CloseGuarded(uint64_t address, absl::FunctionRef<CUresult()> wait);

}  // namespace cudaguard
