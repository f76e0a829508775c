#include "calls/frees.h"

#include "absl/strings/str_format.h"
#include "allocator/allocator.h"
#include "base/thread_id.h"
#include "calls/canary_checks.h"
#include "calls/deferred_frees.h"
#include "calls/peer_access.h"
#include "calls/races/pinned_sources.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"
#include "report/reporter.h"
#include "report/text.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

std::string WhatItIs(const FreeCall& call, const std::optional<Allocation>& allocation) {
  if (!allocation) return "which is not a live allocation";
  if (call.address == allocation->address) {
    return allocation->freed() ? "which was already freed"
                               : "which is another kind of memory than it frees";
  }
  if (call.address < allocation->address) {
    return Counted(allocation->address - call.address, "byte") +
           " before the start of an allocation";
  }
  return absl::StrFormat("%s from the start of a %d-byte allocation",
                         Counted(call.address - allocation->address, "byte"), allocation->size);
}

CUresult Refuse(const FreeCall& call, StackId stack, const std::optional<Allocation>& allocation) {
  const bool at_start = allocation && allocation->address == call.address;
  const Kind kind = at_start && allocation->freed() ? Kind::kDoubleFree : Kind::kInvalidFree;
  Report({kind, stack}, [&] {
    CallSite site = Symbolize(stack);
    Finding finding{.kind = kind,
                    .stack = std::move(site.stack),
                    .thread = ThreadId(),
                    .api = site.ApiOr(call.api)};
    finding.message = absl::StrFormat("%s was given %#x, %s", finding.api, call.address,
                                      WhatItIs(call, allocation));
    if (!allocation) {
      finding.hints.emplace_back(
          "it may be a host or uninitialised pointer, or memory that was freed long ago or by a "
          "device reset.");
      return finding;
    }
    finding.allocation = Describe(*allocation);
    finding.access =
        AccessInfo{call.address, 0, static_cast<int64_t>(call.address - allocation->address)};
    if (!at_start)
      finding.hints.push_back(absl::StrFormat("free the pointer that %s returned, %#x.",
                                              finding.allocation->api, allocation->address));
    return finding;
  });
  return CUDA_ERROR_INVALID_VALUE;
}

// Whether we, not the driver, decide when the memory is given back.
bool IsHeldBack(const FreeCall& call, const Allocation& allocation) {
  if (call.host_memory) return allocation.kind == MemoryKind::kPinned;
  return allocation.kind == MemoryKind::kDevice ||
         (allocation.kind == MemoryKind::kManaged && call.stream == nullptr);
}

CUresult WaitAndQuarantine(const FreeCall& call, StackId stack, const Allocation& allocation) {
  if (const CUresult refusal =
          call.stream == nullptr ? CheckCaptureAllowsAllocation() : CUDA_SUCCESS)
    return refusal;
  const auto contexts = ContextsThatReach(allocation);
  // A program that can afford it has each slot unmapped at once, so that a late use faults.
  const bool hurries = call.expects_no_wait != nullptr && call.expects_no_wait(stack) &&
                       allocation.kind == MemoryKind::kDevice && contexts.size() == 1 &&
                       IsChurning();
  if ((hurries || call.stream != nullptr) && DeferFree(allocation, call.stream, stack)) {
    return CUDA_SUCCESS;
  }
  // Programs free right after an asynchronous call and rely on the free to wait for it.
  for (CUcontext context : contexts) {
    if (const CUresult result = WaitForContext(context); result != CUDA_SUCCESS) return result;
  }
  CheckCanariesOf({&allocation, 1});
  const std::optional<Allocation> freed = Shadow().MarkFreed(call.address, stack);
  if (!freed) return Refuse(call, stack, Shadow().FindOuter(call.address));  // Another thread won.
  Retire(*freed);
  Quarantine(*freed, /*context_is_idle=*/true);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult Free(const FreeCall& call, absl::FunctionRef<CUresult()> forward) {
  // Under capture it makes a node, which frees nothing yet.
  if (call.address == 0 || HasFaulted() || (call.stream != nullptr && IsCapturing(call.stream)))
    return forward();
  const StackId stack = CaptureStack();
  const std::optional<Allocation> found = Shadow().FindOuter(call.address);
  if (found && found->kind != MemoryKind::kGraph) {
    if (found->freed() || found->address != call.address) return Refuse(call, stack, found);
    if (found->kind == MemoryKind::kPinned) CheckNoCopyInFlight(*found, call.api, stack);
    if (IsHeldBack(call, *found)) return WaitAndQuarantine(call, stack, *found);
    if (found->kind == MemoryKind::kStreamOrdered && !call.host_memory) {
      return FreeStreamOrdered(call, stack, forward);
    }
  }
  const CUresult result = forward();
  if (result == CUDA_ERROR_INVALID_VALUE) return Refuse(call, stack, found);
  if (result == CUDA_SUCCESS && found && found->kind != MemoryKind::kGraph) Shadow().Erase(*found);
  return result;
}

}  // namespace cudaguard
