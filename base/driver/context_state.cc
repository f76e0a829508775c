#include "base/driver/context_state.h"

#include "absl/container/flat_hash_map.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/per_thread.h"

namespace cudaguard {
namespace {

// Never changed once it is published, so that threads can read it without a lock.
struct Directory {
  absl::flat_hash_map<CUcontext, std::shared_ptr<ContextState>> by_handle;
  ContextState::List all;
};

struct Registry {
  Mutex mutex{LockRank::kLeaf};
  std::shared_ptr<const Directory> directory ABSL_GUARDED_BY(mutex) = std::make_shared<Directory>();
  std::atomic<uint64_t> version = 1;
};

// Valid until this thread's next call.
const std::shared_ptr<const Directory>& LatestDirectory() {
  struct Seen {
    uint64_t version = 0;
    std::shared_ptr<const Directory> directory;
  };
  auto& registry = Immortal<Registry>();
  Seen& seen = PerThread<Seen>();
  if (seen.version != registry.version) {
    // It may be the last owner of a destroyed context's parts, so it goes after the lock.
    const std::shared_ptr<const Directory> outdated = seen.directory;
    const std::lock_guard lock(registry.mutex);
    seen = {registry.version, registry.directory};
  }
  return seen.directory;
}

// The caller holds every state that `change` removes.
template <typename Change>
void Publish(Change change) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  auto next = std::make_shared<Directory>(*registry.directory);
  change(*next, registry.version.load());
  registry.directory = std::move(next);
  ++registry.version;
}

}  // namespace

std::shared_ptr<ContextState> ContextState::Find(CUcontext context) {
  const auto& by_handle = LatestDirectory()->by_handle;
  const auto found = by_handle.find(context);
  return found != by_handle.end() ? found->second : nullptr;
}

std::shared_ptr<ContextState> ContextState::Of(CUcontext context) {
  std::shared_ptr<ContextState> state = Find(context);
  if (state != nullptr) return state;
  Publish([&](Directory& directory, uint64_t version) {
    std::shared_ptr<ContextState>& entry = directory.by_handle[context];
    if (entry == nullptr) {
      entry.reset(new ContextState(context, static_cast<uint32_t>(version)));
      if (context != nullptr) directory.all.push_back(entry);
    }
    state = entry;
  });
  return state;
}

std::shared_ptr<ContextState> ContextState::Current() { return Of(CurrentContext()); }

std::shared_ptr<const ContextState::List> ContextState::All() {
  const std::shared_ptr<const Directory>& directory = LatestDirectory();
  return {directory, &directory->all};
}

void ContextState::AddPartition(CUcontext green) {
  Publish([&](Directory& directory, uint64_t) { directory.by_handle[green] = shared_from_this(); });
}

void ContextState::RemovePartition(CUcontext green) {
  Publish([&](Directory& directory, uint64_t) { directory.by_handle.erase(green); });
}

void ContextState::NoteIdle() {
  for (const Slot& slot : slots_) {
    if (ContextPart* part = slot.part) part->OnIdle();
  }
}

void ContextState::NoteDestroyed() {
  const std::shared_ptr<ContextState> self = shared_from_this();
  Publish([&](Directory& directory, uint64_t) {
    absl::erase_if(directory.by_handle, [&](const auto& entry) { return entry.second == self; });
    std::erase(directory.all, self);
  });
  for (const Slot& slot : slots_) {
    if (ContextPart* part = slot.part) part->OnDestroyed();
  }
}

ContextState::~ContextState() {
  for (const Slot& slot : slots_) delete slot.part;
}

CUcontext ContextOf(CUgreenCtx green) {
  CUcontext context = nullptr;
  return CUDAGUARD_DRIVER(cuCtxFromGreenCtx)(&context, green) == CUDA_SUCCESS ? context : nullptr;
}

CUcontext ContextOf(CUstream stream) {
  CUcontext context = nullptr;
  const bool is_default = stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  if (is_default || CUDAGUARD_DRIVER(cuStreamGetCtx)(stream, &context) != CUDA_SUCCESS) {
    return CurrentContext();
  }
  return context;
}

}  // namespace cudaguard
