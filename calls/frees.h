// Frees: judged against the shadow table, then routed by who owns the pointer.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

struct FreeCall {
  uint64_t address = 0;
  const char* api = "";
  bool host_memory = false;   // cudaFreeHost.
  CUstream stream = nullptr;  // Set, and resolved, for cudaFreeAsync.
  bool (*expects_no_wait)(StackId) = nullptr;
};

CUresult Free(const FreeCall& call, absl::FunctionRef<CUresult()> forward);

}  // namespace cudaguard
