#include "kernels/checked_launch.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "allocator/mappings.h"
#include "base/per_thread.h"
#include "kernels/context_runtime.h"
#include "kernels/launch_tags.h"
#include "kernels/table_mirror.h"
#include "shadow/range_check.h"
#include "shadow/shadow_table.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

using instrument::KernelLayout;
using instrument::LaunchHeader;
using instrument::RootBounds;

constexpr size_t kWord = sizeof(uint64_t);

// Also does what is due at a kernel's first launch in a context.
uint32_t TagFor(const Kernel& kernel, const Work& work, const ContextState& context) {
  using Tags = VersionedCache<std::tuple<CUfunction, StackId, uint32_t>, uint32_t>;
  return PerThread<Tags>().Get(registry_version, {work.function, work.stack, context.serial()},
                               [&] {
                                 if (kernel.layout->uses_table)
                                   RegisterVariablesBeside(work.function);
                                 return TagOf({kernel.module, kernel.layout, work.stack});
                               });
}

// An untracked root tends to come again, and asking the driver about it is slow.
bool IsUnreachable(uint64_t address) {
  return PerThread<VersionedCache<uint64_t, bool>>().Get(
      Mirror().outer_version(), address / kNullPageBytes,
      [&] { return IsUnreachableFromDevice(address); });
}

RootBounds BoundsOf(uint64_t root, const Place& place, NodeChecks* node) {
  const bool live = place.tracked() && (!place.freed || place.kind == MemoryKind::kGraph);
  if (node != nullptr && root != 0) node->AddRoot(live ? &place : nullptr);
  if (live) return {place.begin, place.end};
  return !place.tracked() && IsUnreachable(root) ? instrument::kUnreachableBounds
                                                 : instrument::kUnknownBounds;
}

// An overrun that the user accepts is carried out, so it must not meet a guard.
void PadArguments(const Uses& uses) {
  constexpr uint32_t kBytes = 1 << 20;
  for (const Use& use : uses) {
    if (!use.place.tracked() || use.place.kind != MemoryKind::kDevice) continue;
    const std::optional<Allocation> allocation = Shadow().FindOuter(use.address);
    if (allocation && allocation->tier == Tier::kGuarded && !allocation->freed() &&
        GuardedMappings().ExtendTo(allocation->address, allocation->end() + kBytes)) {
      Mirror().NoteMappedAfter(*allocation, kBytes);
    }
  }
}

Place PlaceAt(const Uses& uses, uint32_t offset) {
  const Use* use = std::ranges::lower_bound(uses, offset, {}, &Use::offset);
  return use != uses.end() && use->offset == offset ? use->place : Place();
}

}  // namespace

CheckedLaunch::CheckedLaunch(const Kernel& kernel, const KernelArguments& arguments,
                             const Work& work, ContextState& context) {
  const KernelLayout& layout = *kernel.layout;
  auto& runtime = context.Part<ContextRuntime>();
  const uint32_t tag = TagFor(kernel, work, context);
  is_armed_ = runtime.address() != 0;
  if ((tag & instrument::kAcceptableTag) != 0) PadArguments(work.uses);
  runtime.PrepareForLaunch(layout.uses_table);
  if (work.stream == nullptr) {
    node_checks_ =
        std::make_shared<NodeChecks>(context, LaunchSite{kernel.module, &layout, work.stack});
  } else if (layout.recursive) {
    runtime.MakeRoomForRecursion();
  } else if (any_recursive_kernel && PendingWork(context.handle()).empty()) {
    // It waits for the device, so better now than beside a kernel that waits for the recursive one.
    runtime.MakeRoomForRecursion();
  }

  const size_t own_bytes = arguments.is_packed() ? layout.header_offset : 0;
  storage_.resize((own_bytes + sizeof(LaunchHeader) +
                   layout.root_offsets.size() * sizeof(RootBounds) +
                   layout.limits.size() * sizeof(instrument::LimitValues)) /
                  kWord);
  char* const start = reinterpret_cast<char*>(storage_.data());
  std::ranges::copy(arguments.packed(), start);
  char* next = start + own_bytes;
  const auto append = [&](const auto& value) {
    std::memcpy(next, &value, sizeof(value));
    next += sizeof(value);
  };
  append(LaunchHeader{.runtime = runtime.address(),
                      .node = node_checks_ != nullptr ? node_checks_->address() : 0,
                      .sequence = work.sequence,
                      .tag = tag});
  absl::InlinedVector<std::pair<uint64_t, RootBounds>, 16> roots;
  for (const uint32_t offset : layout.root_offsets) {
    const uint64_t root = arguments.WordAt(offset);
    const RootBounds bounds = BoundsOf(root, PlaceAt(work.uses, offset), node_checks_.get());
    append(bounds);
    if (!layout.limits.empty()) roots.emplace_back(root, bounds);
  }
  for (const instrument::Limit& limit : layout.limits) {
    append(Resolve(limit, roots[limit.root].first, roots[limit.root].second));
  }

  if (arguments.is_packed()) {
    packed_size_ = storage_.size() * kWord;
    pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, storage_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                 &packed_size_, CU_LAUNCH_PARAM_END};
  } else {
    pointers_.assign(arguments.pointers(), arguments.pointers() + layout.parameters.size());
    pointers_.push_back(storage_.data());
  }
}

}  // namespace cudaguard
