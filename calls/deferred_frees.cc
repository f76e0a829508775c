#include "calls/deferred_frees.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "allocator/allocator.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/canary_checks.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

constexpr size_t kMostDeferredFrees = 1024;

struct DeferredFree {
  Allocation freed;
  CUevent unused_from;  // Follows all the work that its context had at the free.
};

struct Queue {
  Mutex mutex{LockRank::kDeferredFrees};  // Never held across a wait or a report.
  std::deque<DeferredFree> frees;
};

std::atomic<bool> any_deferred = false;

std::optional<DeferredFree> TakeOldest(bool only_if_finished) {
  auto& [mutex, frees] = Immortal<Queue>();
  const std::lock_guard lock(mutex);
  if (frees.empty()) return std::nullopt;
  const DeferredFree oldest = frees.front();
  if (only_if_finished && CUDAGUARD_DRIVER(cuEventQuery)(oldest.unused_from) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  frees.pop_front();
  any_deferred = !frees.empty();
  return oldest;
}

// All that have finished go together, as their canaries then cost one wait.
CUresult Complete(bool wait_for_oldest) {
  const OwnCallScope scope;
  std::vector<Allocation> unused;
  std::optional<DeferredFree> next = TakeOldest(!wait_for_oldest);
  if (next && wait_for_oldest) {
    // If this fails the memory may still be in use, so it is never given back.
    if (const CUresult error = CUDAGUARD_DRIVER(cuEventSynchronize)(next->unused_from)) {
      return IsDeviceFault(error) ? error : CUDA_SUCCESS;
    }
  }
  for (; next; next = TakeOldest(true)) {
    CUDAGUARD_DRIVER(cuEventDestroy)(next->unused_from);
    unused.push_back(next->freed);
  }
  CheckCanariesOf(unused);
  for (const Allocation& freed : unused) Quarantine(freed);
  return CUDA_SUCCESS;
}

}  // namespace

bool DeferFree(const Allocation& allocation, StackId stack) {
  // A program that can afford it has each slot unmapped at once, so that a late use faults.
  if (!IsChurning()) return false;
  const OwnCallScope scope(allocation.context);
  CUevent event = nullptr;
  if (CUDAGUARD_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    return false;
  }
  const std::optional<CUresult> recorded = UnlessCapturing(
      [&] { return CUDAGUARD_DRIVER(cuCtxRecordEvent)(allocation.context, event); });
  const std::optional<Allocation> freed =
      recorded == CUDA_SUCCESS ? Shadow().MarkFreed(allocation.address, stack) : std::nullopt;
  if (!freed) {
    CUDAGUARD_DRIVER(cuEventDestroy)(event);
    return false;
  }
  Retire(*freed);
  auto& [mutex, frees] = Immortal<Queue>();
  std::unique_lock lock(mutex);
  frees.push_back({*freed, event});
  any_deferred = true;
  const bool too_many = frees.size() > kMostDeferredFrees;
  lock.unlock();
  if (too_many) Complete(/*wait_for_oldest=*/true);
  return true;
}

CUresult CompleteFreesFor(const Allocation& wanted) {
  while (any_deferred && NeedsMoreMemory(wanted)) {
    if (const CUresult error = Complete(/*wait_for_oldest=*/true)) return error;
  }
  return CUDA_SUCCESS;
}

void CompleteFinishedFrees() {
  if (any_deferred) Complete(/*wait_for_oldest=*/false);
}

bool CompleteAllFrees() {
  const bool any = any_deferred;
  while (any_deferred) Complete(/*wait_for_oldest=*/true);
  return any;
}

void ForgetDeferredFrees(CUcontext context) {
  auto& [mutex, frees] = Immortal<Queue>();
  const std::lock_guard lock(mutex);
  std::erase_if(frees, [&](const DeferredFree& entry) { return entry.freed.context == context; });
  any_deferred = !frees.empty();
}

}  // namespace cudaguard
