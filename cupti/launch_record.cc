#include "cupti/launch_record.h"

#include "absl/hash/hash.h"
#include "shadow/shadow_table.h"

namespace cudaguard {

uint64_t LaunchRecord::Signature() const {
  return absl::HashOf(run.function, graph.get(), run.stack, run.grid, run.block, run.shared_bytes,
                      run.arguments.hash);
}

std::optional<Allocation> AllocationOf(const PointerArgument& argument) {
  // A pair of integers can look like an address in a wide guard gap, but hardly this near.
  constexpr uint64_t kNear = 4096;
  const std::optional<Allocation> found = Shadow().Find(argument.address);
  if (!found || argument.address + kNear < found->address ||
      argument.address > found->end() + kNear) {
    return std::nullopt;
  }
  return found;
}

}  // namespace cudaguard
