#include "frameworks/pools.h"

#include <cstdlib>

#include "base/coverage.h"
#include "base/options.h"
#include "frameworks/nvtx_memory.h"
#include "frameworks/python_agent.h"
#include "frameworks/torch_allocator.h"
#include "frameworks/torch_pinned.h"

namespace cudaguard {
namespace {

bool IsSetTo(const char* variable, absl::string_view value) {
  const char* text = std::getenv(variable);
  return text != nullptr && text == value;
}

// XLA's allocator has no way to tell anyone of its blocks.
void NoticeJaxMemory() {
  if (IsSetTo("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")) return;
  ++GapCounter(Gap::kPoolJax);
}

}  // namespace

void StartPools() {
  StartPythonAgent();
  if (GetOptions().pools == PoolMode::kOff) return;
  OfferNvtxMemoryTool();
  AttachToTorchHostAllocator();
  if (GetOptions().pools == PoolMode::kSplit) TurnOffTorchCache();
}

void NoticeDeviceMemory(StackId stack) {
  if (GetOptions().pools == PoolMode::kOff) return;
  if (PassesThrough(stack, kTorchAllocatorLibrary)) {
    AttachToTorchAllocator();
    AttachToTorchHostAllocator();
  } else if (PassesThrough(stack, "xla_cuda_plugin.so")) {
    NoticeJaxMemory();
  }
}

}  // namespace cudaguard
