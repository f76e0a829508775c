#include "calls/managed_ranges.h"

#include <optional>

#include "report/reporter.h"
#include "shadow/range_check.h"
#include "shadow/shadow_table.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

bool CheckManagedRange(const char* api, uint64_t address, uint64_t bytes) {
  // Not by pool block, since pools move whole blocks and more.
  const std::optional<Allocation> found = Shadow().FindOuter(address);
  if (!found || found->kind != MemoryKind::kManaged) return true;
  if (!found->freed() && found->Holds(address, bytes)) return true;
  const RangeVerdict verdict{found->freed() ? RangeStatus::kFreed : RangeStatus::kOverrun, *found};
  const StackId stack = CaptureStack();
  Report({KindOf(verdict, Direction::kRead), stack, 0, OverrunOf(verdict, address, bytes)}, [&] {
    return DescribeRange(verdict, Direction::kRead, address, bytes, Symbolize(stack).ApiOr(api),
                         "devPtr", stack);
  });
  return false;
}

}  // namespace cudaguard
