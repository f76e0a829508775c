#include "calls/stream_ordered.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/align.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/thread_id.h"
#include "kernels/kernel_finding.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

std::atomic<uint64_t> live_count;
std::atomic<uint64_t> peak_count;

struct LastUse {
  StreamPoint point;
  const char* api;
  StackId stack;
  uint32_t thread;
  const Kernel* kernel;  // Set if only the kernel's code can tell whether it is a use.
  uint32_t parameter_offset;
};

// For each live allocation, its last use in each of a context's streams.
class LastUses : public ContextPart {
 public:
  explicit LastUses(ContextState& /*context*/) {}

  void Note(Sequence allocation, const LastUse& use) {
    const std::lock_guard lock(mutex_);
    auto& uses = by_allocation_[allocation];
    auto* last = std::ranges::find(uses, use.point.stream,
                                   [](const LastUse& old) { return old.point.stream; });
    if (last == uses.end()) return uses.push_back(use);
    *last = use;
  }

  void MoveTo(Sequence allocation, std::vector<LastUse>& all) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = by_allocation_.extract(allocation)) {
      all.insert(all.end(), entry.mapped().begin(), entry.mapped().end());
    }
  }

 private:
  Mutex mutex_{LockRank::kLeaf};
  absl::flat_hash_map<Sequence, absl::InlinedVector<LastUse, 1>> by_allocation_
      ABSL_GUARDED_BY(mutex_);
};

void ReportRace(const LastUse& use, const Allocation& freed, const char* free_api) {
  std::optional<KernelInfo> kernel;
  if (use.kernel != nullptr) {
    kernel = FirstAccessThrough(*use.kernel, use.parameter_offset);
    if (!kernel) return;  // A pointer that is never followed may dangle.
  }
  Report({Kind::kUseAfterFree, use.stack, freed.free_stack}, [&] {
    CallSite site = Symbolize(use.stack);
    const std::string api = site.ApiOr(use.api);
    return Finding{
        .kind = Kind::kUseAfterFree,
        .message = absl::StrFormat(
            "%s may still use a %d-byte allocation when %s frees it on another stream",
            kernel ? absl::StrCat("kernel ", kernel->name) : api, freed.size, free_api),
        .stack = std::move(site.stack),
        .thread = use.thread,
        .api = api,
        .kernel = kernel,
        .allocation = Describe(freed),
        .details = {{"order", "no event or synchronisation puts the free after this use"}},
        .hints = {"free on the stream that uses it, or record an event there and make the freeing "
                  "stream wait for it."}};
  });
}

struct ShareablePools {
  std::atomic<bool> any = false;
  Mutex mutex{LockRank::kLeaf};
  std::set<CUmemoryPool> all;
};

}  // namespace

void TrackStreamOrdered(uint64_t address, uint64_t size, uint64_t redzone, const char* api,
                        CUstream stream) {
  Allocation allocation = NewAllocation(address, size, MemoryKind::kStreamOrdered, api);
  allocation.context = nullptr;
  allocation.margin_after = RoundUp(size + redzone, kPromisedAlignment) - size;
  Shadow().Insert(allocation);
  IssueWork(stream);
  peak_count = std::max<uint64_t>(peak_count, ++live_count);
}

void NotePool(CUmemoryPool pool, bool is_shareable) {
  auto& pools = Immortal<ShareablePools>();
  const std::lock_guard lock(pools.mutex);
  pools.all.erase(pool);
  if (is_shareable) pools.all.insert(pool);
  pools.any = !pools.all.empty();
}

bool IsShareable(CUmemoryPool pool) {
  auto& pools = Immortal<ShareablePools>();
  if (!pools.any) return false;
  if (pool == nullptr) CUDAGUARD_DRIVER(cuDeviceGetMemPool)(&pool, CurrentDevice());
  const std::lock_guard lock(pools.mutex);
  return pools.all.contains(pool);
}

uint64_t RedzoneBytesIn(CUmemoryPool pool, bool at_peak) {
  if (at_peak) return peak_count * kStreamOrderedRedzone;
  const std::vector<Allocation> live = Shadow().Select([](const Allocation& allocation) {
    return allocation.kind == MemoryKind::kStreamOrdered && !allocation.freed() &&
           allocation.margin_after >= kStreamOrderedRedzone;
  });
  return kStreamOrderedRedzone * std::ranges::count_if(live, [&](const Allocation& allocation) {
           CUmemoryPool owner = nullptr;
           CUDAGUARD_DRIVER(cuPointerGetAttribute)
           (&owner, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, allocation.address);
           return owner == pool;
         });
}

CUresult FreeStreamOrdered(const FreeCall& call, StackId stack,
                           absl::FunctionRef<CUresult()> forward) {
  // Before the driver, as another thread may get the address next.
  const std::optional<Allocation> freed = Shadow().MarkFreed(call.address, stack);
  if (!freed) return forward();
  std::vector<LastUse> last_uses;
  ContextState::ForEach<LastUses>(
      [&](LastUses& uses) { uses.MoveTo(freed->allocated_at, last_uses); });
  --live_count;
  const CUresult result = forward();
  if (result != CUDA_SUCCESS) {
    Shadow().Erase(*freed);  // Neither live nor freed for sure.
  } else if (call.stream != nullptr) {
    const StreamPoint free = IssueWork(call.stream);
    for (const LastUse& use : last_uses) {
      if (MayOverlap(use.point, free)) ReportRace(use, *freed, call.api);
    }
  }
  return result;
}

void ForgetFreedStreamOrdered() {
  for (const Allocation& allocation : Shadow().Select([](const Allocation& allocation) {
         return allocation.kind == MemoryKind::kStreamOrdered && allocation.freed();
       })) {
    Shadow().Erase(allocation);
  }
}

bool AnyStreamOrderedMemory() { return live_count != 0; }

void NoteStreamOrderedUses(const Work& work, ContextState& context, StreamPoint point) {
  const LibraryCall* call = work.library_call.get();
  const bool is_own_kernel = work.kernel != nullptr && call == nullptr;
  if (!AnyStreamOrderedMemory() || (is_own_kernel && !work.instrumented())) return;
  const Uses& uses = call != nullptr ? call->uses : work.uses;
  // The host may see a kernel's end in such memory, with no call that we could follow.
  const auto tells_host = [](const Use& use) { return use.place.host_can_touch(); };
  if (work.kernel != nullptr && std::ranges::any_of(uses, tells_host)) return;
  for (const Use& use : uses) {
    if (use.place.kind != MemoryKind::kStreamOrdered || use.place.freed || !use.StartsInside())
      continue;
    context.Part<LastUses>().Note(use.place.allocation,
                                  {point, call != nullptr ? call->api : work.api, work.stack,
                                   work.thread, is_own_kernel ? work.known : nullptr, use.offset});
  }
}

}  // namespace cudaguard
