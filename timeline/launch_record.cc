#include "timeline/launch_record.h"

#include "absl/hash/hash.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

// A pair of integers can look like an address in a wide guard gap, but hardly one this near.
bool IsNear(const Allocation& allocation, uint64_t address) {
  constexpr uint64_t kNear = 4096;
  return address + kNear >= allocation.address && address <= allocation.end() + kNear;
}

}  // namespace

uint64_t LaunchRecord::Signature() const {
  return absl::HashOf(run.function, graph.get(), run.stack, run.grid, run.block, run.shared_bytes,
                      run.arguments.hash);
}

std::optional<Allocation> AllocationOf(const PointerArgument& argument) {
  const std::optional<Allocation> found = Shadow().Find(argument.address);
  return found && IsNear(*found, argument.address) ? found : std::nullopt;
}

void ForEachOuterAllocation(const KernelRun& run,
                            absl::FunctionRef<void(const Allocation&)> visit) {
  const auto& pointers = run.arguments.pointers;
  Shadow().FindEachOuter(
      pointers.size(), [&](size_t index) { return pointers[index].address; },
      [&](const Allocation& allocation, uint64_t address) {
        if (IsNear(allocation, address)) visit(allocation);
      });
}

}  // namespace cudaguard
