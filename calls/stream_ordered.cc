#include "calls/stream_ordered.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/align.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/thread_id.h"
#include "kernels/inline_checks.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "timeline/flight_recorder.h"

namespace cudaguard {
namespace {

std::atomic<uint64_t> live_count;

struct Uses {
  Mutex mutex{LockRank::kLeaf};
  // For each live allocation, the last use in each stream.
  std::unordered_map<Sequence, absl::InlinedVector<StreamOrderedUse, 1>> by_allocation;
};

bool IsHostVisible(MemoryKind kind) {
  return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered ||
         kind == MemoryKind::kManaged;
}

void ReportRace(const StreamOrderedUse& use, const Allocation& freed, const char* free_api) {
  std::optional<KernelInfo> kernel;
  if (use.function != nullptr) {
    kernel = FirstAccessThrough(use.function, use.parameter_offset);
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

}  // namespace

void TrackStreamOrdered(uint64_t address, uint64_t size, const char* api, CUstream stream) {
  Allocation allocation = NewAllocation(address, size, MemoryKind::kStreamOrdered, api);
  allocation.context = nullptr;
  allocation.margin_after = RoundUp(size, kPromisedAlignment) - size;
  Shadow().Insert(allocation);
  Recorder().Issue(stream);
  auto& uses = Immortal<Uses>();
  const std::lock_guard lock(uses.mutex);
  uses.by_allocation[allocation.allocated_at];
  ++live_count;
}

CUresult FreeStreamOrdered(const FreeCall& call, StackId stack,
                           absl::FunctionRef<CUresult()> forward) {
  // Before the driver, as another thread may get the address next.
  const std::optional<Allocation> freed = Shadow().MarkFreed(call.address, stack);
  if (!freed) return forward();
  auto& uses = Immortal<Uses>();
  std::unique_lock lock(uses.mutex);
  const auto last_uses = uses.by_allocation.extract(freed->allocated_at);
  --live_count;
  lock.unlock();
  const CUresult result = forward();
  if (result != CUDA_SUCCESS) {
    Shadow().Erase(*freed);  // Neither live nor freed for sure.
  } else if (call.stream != nullptr && last_uses) {
    const StreamPoint free = Recorder().Issue(call.stream);
    for (const StreamOrderedUse& use : last_uses.mapped()) {
      if (Recorder().MayOverlap(use.point, free)) ReportRace(use, *freed, call.api);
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

StreamOrderedUses::StreamOrderedUses(const LaunchRecord& launch) {
  if (live_count == 0) return;
  bool can_tell_host = false;
  const auto note = [&](uint64_t address, const char* api, CUfunction function, uint32_t offset) {
    const std::optional<Allocation> found = Shadow().FindOuter(address);
    if (!found) return;
    can_tell_host |= IsHostVisible(found->kind);
    if (found->kind != MemoryKind::kStreamOrdered || !found->Holds(address, 1)) return;
    uses_.push_back({found->allocated_at, api, launch.run.stack, launch.thread, function, offset});
  };
  const KernelRun& run = launch.run;
  if (run.library_call) {
    for (const uint64_t word : run.library_call->arguments)
      note(word, run.library_call->api, nullptr, 0);
  } else if (run.exact) {
    for (const PointerArgument& argument : run.arguments.pointers) {
      note(argument.address, launch.api, run.function, argument.offset);
    }
  }
  // The host may see the kernel's end in that memory, with no call that we could follow.
  if (can_tell_host) uses_.clear();
}

void StreamOrderedUses::Add(const Allocation& allocation, const char* api) {
  if (allocation.kind != MemoryKind::kStreamOrdered) return;
  uses_.push_back({allocation.allocated_at, api, CaptureStack(), ThreadId()});
}

void StreamOrderedUses::Commit(StreamPoint point) const {
  if (uses_.empty()) return;
  auto& uses = Immortal<Uses>();
  const std::lock_guard lock(uses.mutex);
  for (StreamOrderedUse use : uses_) {
    const auto entry = uses.by_allocation.find(use.allocation);
    if (entry == uses.by_allocation.end()) continue;
    use.point = point;
    auto* last = std::ranges::find(entry->second, point.stream,
                                   [](const StreamOrderedUse& old) { return old.point.stream; });
    if (last == entry->second.end()) {
      entry->second.push_back(use);
    } else {
      *last = use;
    }
  }
}

}  // namespace cudaguard
