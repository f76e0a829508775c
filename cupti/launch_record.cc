#include "cupti/launch_record.h"

#include "absl/hash/hash.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

// A pair of integers can look like an address in a wide guard gap, but hardly one this near.
std::optional<Allocation> IfNear(const std::optional<Allocation>& found, uint64_t address) {
  constexpr uint64_t kNear = 4096;
  const bool near = found && address + kNear >= found->address && address <= found->end() + kNear;
  return near ? found : std::nullopt;
}

}  // namespace

uint64_t LaunchRecord::Signature() const {
  return absl::HashOf(run.function, graph.get(), run.stack, run.grid, run.block, run.shared_bytes,
                      run.arguments.hash);
}

std::optional<Allocation> AllocationOf(const PointerArgument& argument) {
  return IfNear(Shadow().Find(argument.address), argument.address);
}

std::optional<Allocation> OuterAllocationOf(const PointerArgument& argument) {
  return IfNear(Shadow().FindOuter(argument.address), argument.address);
}

}  // namespace cudaguard
