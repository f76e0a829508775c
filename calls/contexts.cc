#include "calls/contexts.h"

#include <map>
#include <mutex>

#include "allocator/allocator.h"
#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/canary_checks.h"
#include "calls/deferred_frees.h"
#include "calls/leaks.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"

namespace cudaguard {
namespace {

// They outlast a reset, so they are no part of the context's state.
struct PrimaryRetains {
  Mutex mutex{LockRank::kLeaf};
  std::map<CUdevice, int> by_device ABSL_GUARDED_BY(mutex);
};

struct Attachments : ContextPart {
  explicit Attachments(ContextState& /*context*/) {}
  std::atomic<int> count = 0;
};

// Null unless it is active.
CUcontext PrimaryContext(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  CUcontext context = nullptr;
  CUDAGUARD_DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active);
  if (active != 0 && CUDAGUARD_DRIVER(cuDevicePrimaryCtxRetain)(&context, device) == CUDA_SUCCESS) {
    CUDAGUARD_DRIVER(cuDevicePrimaryCtxRelease)(device);
  }
  return context;
}

void CheckIdleContext(CUcontext context) {
  CompleteAllFrees();
  CheckCanariesOf(context);
  ContextState::Of(context)->NoteIdle();
}

void Forget(CUcontext context) {
  ContextState::Of(context)->NoteDestroyed();
  ReportLeaks(context);
  ReleaseMemoryOf(context);
  ForgetFreedStreamOrdered();
  ForgetFault();
}

}  // namespace

CUresult DestroyContext(CUcontext context, absl::FunctionRef<CUresult()> destroy) {
  unsigned version = 0;
  if (context == nullptr ||
      CUDAGUARD_DRIVER(cuCtxGetApiVersion)(context, &version) == CUDA_ERROR_INVALID_CONTEXT) {
    return destroy();
  }
  NoteResult(WaitForContext(context), "the wait before the context was destroyed");
  CheckIdleContext(context);
  const CUresult result = destroy();
  if (result == CUDA_SUCCESS) Forget(context);
  return result;
}

CUresult RetainPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> retain) {
  const CUresult result = retain();
  auto& all = Immortal<PrimaryRetains>();
  const std::lock_guard lock(all.mutex);
  if (result == CUDA_SUCCESS) ++all.by_device[device];
  return result;
}

CUresult ReleasePrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> release) {
  auto& all = Immortal<PrimaryRetains>();
  std::unique_lock lock(all.mutex);
  int& retains = all.by_device[device];
  retains = std::max(retains - 1, 0);
  const bool last = retains == 0;
  lock.unlock();
  CUcontext context = last ? PrimaryContext(device) : nullptr;
  if (context == nullptr) return release();
  // The runtime does this at exit, where a kernel that never ends must not hold the process.
  if (WaitBrieflyForContext(context)) CheckIdleContext(context);
  const CUresult result = release();
  if (PrimaryContext(device) == nullptr) Forget(context);
  return result;
}

void NoteAttached(CUcontext context) { ++ContextState::Of(context)->Part<Attachments>().count; }

CUresult DetachContext(CUcontext context, absl::FunctionRef<CUresult()> detach) {
  const std::shared_ptr<ContextState> state = ContextState::Find(context);
  auto* attachments = state != nullptr ? state->FindPart<Attachments>() : nullptr;
  if (attachments == nullptr || attachments->count == 0) return DestroyContext(context, detach);
  const CUresult result = detach();
  if (result == CUDA_SUCCESS) --attachments->count;
  return result;
}

void NoteGreenContext(CUgreenCtx green, CUdevice device) {
  ContextState::Of(PrimaryContext(device))->AddPartition(ContextOf(green));
}

CUresult DestroyGreenContext(CUgreenCtx green, absl::FunctionRef<CUresult()> destroy) {
  CUcontext partition = ContextOf(green);
  const std::shared_ptr<ContextState> primary = ContextState::Find(partition);
  if (partition == nullptr || primary == nullptr) return destroy();
  const CUdevice device = [&] {
    const OwnCallScope scope(primary->handle());
    return CurrentDevice();
  }();
  primary->RemovePartition(partition);
  return ReleasePrimaryContext(device, destroy);
}

CUresult ResetPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> reset) {
  return DestroyContext(PrimaryContext(device), reset);
}

}  // namespace cudaguard
