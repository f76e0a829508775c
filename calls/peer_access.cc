#include "calls/peer_access.h"

#include <mutex>
#include <vector>

#include "allocator/mappings.h"
#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/mutex.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

// The contexts that may reach one context's memory.
class Peers : public ContextPart {
 public:
  explicit Peers(ContextState& context) : context_(context.handle()) {
    const OwnCallScope scope(context_);
    device_ = CurrentDevice();
  }

  void OnDestroyed() override {
    Revoke(nullptr);
    ContextState::ForEach<Peers>([&](Peers& owner) { owner.Revoke(context_); });
  }

  void Grant(const Peers& peer) {
    const std::lock_guard lock(mutex_);
    grants_.push_back({peer.context_, peer.device_});
    GuardedMappings().SetPeerAccess(device_, peer.device_, true);
  }

  // Null stands for all.
  void Revoke(CUcontext peer) {
    const std::lock_guard lock(mutex_);
    std::erase_if(grants_, [&](const Granted& grant) {
      if (peer != nullptr && grant.context != peer) return false;
      GuardedMappings().SetPeerAccess(device_, grant.device, false);
      return true;
    });
  }

  void AddTo(absl::InlinedVector<CUcontext, 2>& contexts) {
    const std::lock_guard lock(mutex_);
    for (const Granted& grant : grants_) contexts.push_back(grant.context);
  }

 private:
  struct Granted {
    CUcontext context;
    CUdevice device;
  };

  const CUcontext context_;
  CUdevice device_ = 0;
  Mutex mutex_{LockRank::kPeerAccess};
  std::vector<Granted> grants_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void NotePeerAccess(CUcontext owner, bool enabled) {
  const std::shared_ptr<ContextState> peer = ContextState::Current();
  const std::shared_ptr<ContextState> owning = ContextState::Of(owner);
  if (enabled) {
    owning->Part<Peers>().Grant(peer->Part<Peers>());
  } else {
    owning->Part<Peers>().Revoke(peer->handle());
  }
}

absl::InlinedVector<CUcontext, 2> ContextsThatReach(const Allocation& allocation) {
  absl::InlinedVector<CUcontext, 2> reaching{allocation.context};
  if (allocation.kind == MemoryKind::kPinned || allocation.kind == MemoryKind::kManaged) {
    for (CUcontext context : BusyContexts()) {
      if (context != allocation.context) reaching.push_back(context);
    }
  } else if (const std::shared_ptr<ContextState> owner = ContextState::Find(allocation.context)) {
    if (auto* peers = owner->FindPart<Peers>()) peers->AddTo(reaching);
  }
  return reaching;
}

}  // namespace cudaguard
