#include "shadow/allocation.h"

#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "base/thread_id.h"
#include "report/reporter.h"

namespace cudaguard {

Allocation NewAllocation(uint64_t address, uint64_t size, MemoryKind kind, const char* api) {
  const StackId stack = CaptureStack();
  const bool of_library = PassesThroughNvidiaLibrary(stack);
  // The host writes to the other kinds.
  const bool is_followed = !of_library &&
                           (kind == MemoryKind::kDevice || kind == MemoryKind::kStreamOrdered) &&
                           GetOptions().uninitialized != Sampling::kOff;
  return {.address = address,
          .size = size,
          .allocated_at = NextSequence(),
          .context = ContextState::Current()->handle(),
          .api = api,
          .stack = stack,
          .thread = ThreadId(),
          .device = static_cast<int16_t>(CurrentDevice()),
          .kind = kind,
          .of_library = of_library,
          .unwritten = {0, is_followed ? size : 0}};
}

uint64_t AcceptedPadding(const Allocation& allocation) {
  return PaddingFor(allocation.stack, [&] { return Symbolize(allocation.stack).stack; });
}

AllocationInfo Describe(const Allocation& allocation) {
  CallSite site = Symbolize(allocation.stack);
  const bool own_name = site.api.empty() || allocation.kind == MemoryKind::kPoolBlock;
  AllocationInfo info{.address = allocation.address,
                      .size = allocation.size,
                      .api = own_name ? allocation.api : site.api,
                      .thread = allocation.thread,
                      .stack = std::move(site.stack),
                      .freed = allocation.freed()};
  if (allocation.free_stack != kNoStack) info.free_stack = Symbolize(allocation.free_stack).stack;
  return info;
}

}  // namespace cudaguard
