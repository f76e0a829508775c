#include "calls/leaks.h"

#include <map>

#include "absl/strings/str_format.h"
#include "base/options.h"
#include "calls/synchronization.h"
#include "report/reporter.h"
#include "report/text.h"
#include "shadow/shadow_table.h"
#include "stacks/source_identity.h"

namespace cudaguard {
namespace {

bool NeedsAFree(MemoryKind kind) {
  return kind == MemoryKind::kDevice || kind == MemoryKind::kStreamOrdered ||
         kind == MemoryKind::kManaged || kind == MemoryKind::kPinned;
}

struct Leak {
  Allocation first;
  uint64_t count = 0;
  uint64_t bytes = 0;
};

Finding DescribeLeak(const Leak& leak) {
  AllocationInfo info = Describe(leak.first);
  return {.kind = Kind::kLeak,
          .message = absl::StrFormat("%s in %s by %s %s never freed", Counted(leak.bytes, "byte"),
                                     Counted(leak.count, "allocation"), info.api,
                                     leak.bytes == 1 ? "was" : "were"),
          .stack = info.stack,
          .thread = info.thread,
          .api = info.api,
          .allocation = info};
}

}  // namespace

void ReportLeaks(CUcontext context) {
  if (!GetOptions().leaks || HasFaulted()) return;  // After a fault every free fails.
  std::map<StackId, Leak> by_stack;
  for (const Allocation& allocation : Shadow().Select([&](const Allocation& allocation) {
         return !allocation.freed() && NeedsAFree(allocation.kind) &&
                (context == nullptr || allocation.context == context);
       })) {
    if (allocation.of_library) continue;
    Leak& leak = by_stack.try_emplace(allocation.stack, Leak{allocation}).first->second;
    ++leak.count;
    leak.bytes += allocation.size;
  }
  std::map<std::string, Leak> by_source;
  for (const auto& [stack, leak] : by_stack) {
    Leak& total = by_source.try_emplace(SourceIdentity(stack), Leak{leak.first}).first->second;
    total.count += leak.count;
    total.bytes += leak.bytes;
  }
  for (const auto& entry : by_source) {
    const Leak& leak = entry.second;
    Report(
        {Kind::kLeak, leak.first.stack}, [&] { return DescribeLeak(leak); }, leak.count);
  }
}

}  // namespace cudaguard
