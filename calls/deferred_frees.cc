#include "calls/deferred_frees.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "allocator/allocator.h"
#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/mutex.h"
#include "base/options.h"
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

std::atomic<size_t> deferred_count = 0;

// One context's, oldest first. Their events go with it.
class DeferredFrees : public ContextPart {
 public:
  explicit DeferredFrees(ContextState& /*context*/) {}

  void OnDestroyed() override {
    const std::lock_guard lock(mutex_);
    deferred_count -= std::exchange(frees_, {}).size();
  }

  // Returns how many there are now.
  size_t Add(const DeferredFree& free) {
    const std::lock_guard lock(mutex_);
    frees_.push_back(free);
    ++deferred_count;
    return frees_.size();
  }

  std::optional<DeferredFree> TakeOldest(bool only_if_finished) {
    const std::lock_guard lock(mutex_);
    if (frees_.empty()) return std::nullopt;
    const DeferredFree oldest = frees_.front();
    if (only_if_finished && CUDAGUARD_DRIVER(cuEventQuery)(oldest.unused_from) != CUDA_SUCCESS) {
      return std::nullopt;
    }
    frees_.pop_front();
    --deferred_count;
    return oldest;
  }

 private:
  Mutex mutex_{LockRank::kDeferredFrees};  // Never held across a wait or a report.
  std::deque<DeferredFree> frees_ ABSL_GUARDED_BY(mutex_);
};

// All that have finished go together, as their canaries then cost one wait.
CUresult Complete(DeferredFrees& frees, bool wait_for_oldest) {
  const OwnCallScope scope;
  std::vector<Allocation> unused;
  std::optional<DeferredFree> next = frees.TakeOldest(!wait_for_oldest);
  if (next && wait_for_oldest) {
    // If this fails the memory may still be in use, so it is never given back.
    if (const CUresult error = CUDAGUARD_DRIVER(cuEventSynchronize)(next->unused_from)) {
      return IsDeviceFault(error) ? error : CUDA_SUCCESS;
    }
  }
  for (; next; next = frees.TakeOldest(true)) {
    CUDAGUARD_DRIVER(cuEventDestroy)(next->unused_from);
    unused.push_back(next->freed);
  }
  CheckCanariesOf(unused);
  for (const Allocation& freed : unused) Quarantine(freed, /*context_is_idle=*/false);
  return CUDA_SUCCESS;
}

CUresult CompleteInEachContext(bool wait_for_oldest) {
  CUresult result = CUDA_SUCCESS;
  ContextState::ForEach<DeferredFrees>([&](DeferredFrees& frees) {
    if (const CUresult error = Complete(frees, wait_for_oldest)) result = error;
  });
  return result;
}

}  // namespace

bool DeferFree(const Allocation& allocation, CUstream stream, StackId stack) {
  const OwnCallScope scope(stream != nullptr ? ContextOf(stream) : allocation.context);
  CUevent event = nullptr;
  if (CUDAGUARD_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    return false;
  }
  const std::optional<CUresult> recorded =
      stream != nullptr ? CUDAGUARD_DRIVER(cuEventRecord)(event, stream) : UnlessCapturing([&] {
        return CUDAGUARD_DRIVER(cuCtxRecordEvent)(allocation.context, event);
      });
  const std::optional<Allocation> freed =
      recorded == CUDA_SUCCESS ? Shadow().MarkFreed(allocation.address, stack) : std::nullopt;
  if (!freed) {
    CUDAGUARD_DRIVER(cuEventDestroy)(event);
    return false;
  }
  Retire(*freed);
  const std::shared_ptr<ContextState> context = ContextState::Current();
  auto& frees = context->Part<DeferredFrees>();
  if (frees.Add({*freed, event}) > kMostDeferredFrees)
    Complete(frees, /*wait_for_oldest=*/stream == nullptr);
  return true;
}

CUresult CompleteFreesFor(const Allocation& wanted) {
  if (GetOptions().pools != PoolMode::kSplit) {
    CompleteFinishedFrees();
    return CUDA_SUCCESS;
  }
  while (deferred_count != 0 && NeedsMoreMemory(wanted)) {
    if (const CUresult error = CompleteInEachContext(/*wait_for_oldest=*/true)) return error;
  }
  return CUDA_SUCCESS;
}

void CompleteFinishedFrees() {
  if (deferred_count != 0) CompleteInEachContext(/*wait_for_oldest=*/false);
}

bool CompleteAllFrees() {
  const bool any = deferred_count != 0;
  while (deferred_count != 0) CompleteInEachContext(/*wait_for_oldest=*/true);
  return any;
}

}  // namespace cudaguard
