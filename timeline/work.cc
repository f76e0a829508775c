#include "timeline/work.h"

#include "absl/hash/hash.h"
#include "shadow/shadow_table.h"

namespace cudaguard {

uint64_t Work::Signature() const {
  return absl::HashOf(function, nodes.get(), stack, shape.grid, shape.block, shape.shared_bytes,
                      argument_hash);
}

bool LooksLikePointer(const Use& argument) {
  constexpr uint64_t kNear = 4096;
  return argument.address + kNear >= argument.place.begin &&
         argument.address <= argument.place.end + kNear;
}

void ForEachAllocationOf(const Work& kernel, absl::FunctionRef<void(const Allocation&)> visit) {
  for (const Use& use : kernel.uses) {
    if (!LooksLikePointer(use)) continue;
    if (const auto allocation = Shadow().FindOuter(use.address)) visit(*allocation);
  }
}

}  // namespace cudaguard
