#include "calls/contexts.h"

#include <map>
#include <mutex>
#include <vector>

#include "allocator/allocator.h"
#include "allocator/mappings.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/canary_checks.h"
#include "calls/deferred_frees.h"
#include "calls/leaks.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"
#include "kernels/inline_checks.h"
#include "timeline/flight_recorder.h"

namespace cudaguard {
namespace {

struct PeerAccess {
  CUcontext owner, peer;
  CUdevice owner_device, peer_device;
};

struct Contexts {
  Mutex mutex{LockRank::kPeerAccess};
  std::map<CUdevice, int> primary_retains;
  std::vector<PeerAccess> peers;
};

CUdevice DeviceOf(CUcontext context) {
  const OwnCallScope scope(context);
  return CurrentDevice();
}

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

void RevokePeerAccess(absl::FunctionRef<bool(const PeerAccess&)> wanted) {
  auto& contexts = Immortal<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  std::erase_if(contexts.peers, [&](const PeerAccess& access) {
    if (!wanted(access)) return false;
    GuardedMappings().SetPeerAccess(access.owner_device, access.peer_device, false);
    return true;
  });
}

void CheckIdleContext(CUcontext context) {
  CompleteAllFrees();
  CheckCanariesOf(context);
  ForgetInlineChecks(context);
}

void Forget(CUcontext context) {
  ReportLeaks(context);
  RevokePeerAccess(
      [&](const PeerAccess& access) { return access.owner == context || access.peer == context; });
  ForgetDeferredFrees(context);
  ReleaseMemoryOf(context);
  ForgetFreedStreamOrdered();
  Recorder().DestroyContext(context);
  ForgetSideChannel(context);
  ForgetKernels();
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
  auto& contexts = Immortal<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  if (result == CUDA_SUCCESS) ++contexts.primary_retains[device];
  return result;
}

CUresult ReleasePrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> release) {
  auto& contexts = Immortal<Contexts>();
  std::unique_lock lock(contexts.mutex);
  int& retains = contexts.primary_retains[device];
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

CUresult ResetPrimaryContext(CUdevice device, absl::FunctionRef<CUresult()> reset) {
  return DestroyContext(PrimaryContext(device), reset);
}

void NotePeerAccess(CUcontext owner, bool enabled) {
  CUcontext peer = CurrentContext();
  if (!enabled) {
    RevokePeerAccess(
        [&](const PeerAccess& access) { return access.owner == owner && access.peer == peer; });
    return;
  }
  const PeerAccess access{owner, peer, DeviceOf(owner), DeviceOf(peer)};
  auto& contexts = Immortal<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  contexts.peers.push_back(access);
  GuardedMappings().SetPeerAccess(access.owner_device, access.peer_device, true);
}

absl::InlinedVector<CUcontext, 2> ContextsThatReach(const Allocation& allocation) {
  absl::InlinedVector<CUcontext, 2> reaching{allocation.context};
  if (allocation.kind == MemoryKind::kPinned || allocation.kind == MemoryKind::kManaged) {
    for (CUcontext context : Recorder().Contexts()) {
      if (context != allocation.context) reaching.push_back(context);
    }
    return reaching;
  }
  auto& contexts = Immortal<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  for (const PeerAccess& access : contexts.peers) {
    if (access.owner == allocation.context) reaching.push_back(access.peer);
  }
  return reaching;
}

}  // namespace cudaguard
