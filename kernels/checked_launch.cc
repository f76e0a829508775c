#include "kernels/checked_launch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <tuple>

#include "allocator/mappings.h"
#include "base/align.h"
#include "base/driver/driver.h"
#include "base/per_thread.h"
#include "base/readable.h"
#include "instrument/sass/instruction.h"
#include "kernels/approved_maps.h"
#include "kernels/context_runtime.h"
#include "kernels/launch_tags.h"
#include "kernels/patch_parameter.h"
#include "kernels/table_mirror.h"
#include "shadow/range_check.h"
#include "shadow/shadow_table.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

using instrument::KernelLayout;
using instrument::LaunchHeader;
using instrument::RootBounds;

// Marks a context in which a kernel may have called malloc or free unseen.
struct HiddenHeapCalls : ContextPart {
  explicit HiddenHeapCalls(ContextState& /*context*/) {}
};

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
  if (address >= kAboveAll) return false;  // Such as a seed, or two floats.
  return PerThread<VersionedCache<uint64_t, bool>>().Get(
      Mirror().outer_version(), address / kNullPageBytes,
      [&] { return IsUnreachableFromDevice(address); });
}

// With HMM or ATS, a kernel may go past the part of a buffer that was registered.
bool ReachesAllHostMemory() {
  static const bool reaches =
      DeviceAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, CurrentDevice()) != 0;
  return reaches;
}

RootBounds BoundsOf(uint64_t root, size_t index, const Place& place, NodeChecks* node) {
  const bool live = place.tracked() && (!place.freed || place.kind == MemoryKind::kGraph);
  if (node != nullptr && root != 0) node->AddRoot(index, live ? &place : nullptr);
  if (live && place.kind == MemoryKind::kRegistered && ReachesAllHostMemory())
    return {kNullPageBytes, kAboveAll};
  if (live) return {place.begin, place.end};
  return !place.tracked() && IsUnreachable(root) ? instrument::kUnreachableBounds
                                                 : instrument::kUnknownBounds;
}

// Such as a random generator's offset, which shares its word with a pointer. A greater value may be
// a pointer that an index leads back into memory.
bool IsMereNumber(const RootAtLaunch& root) {
  return root.facts.root < (uint64_t{1} << 40) && IsUnmapped(root.facts.root);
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

const Place& PlaceAt(const Uses& uses, uint32_t offset) {
  static constexpr Place kNowhere;
  const Use* use = std::ranges::lower_bound(uses, offset, {}, &Use::offset);
  return use != uses.end() && use->offset == offset ? use->place : kNowhere;
}

std::vector<MapAtLaunch> FindMaps(const KernelLayout& layout, const KernelArguments& arguments,
                                  const Work& work) {
  std::vector<MapAtLaunch> maps;
  for (const Use& use : work.uses) {
    if ((instrument::sass::kParameters + use.offset) % kMapAlignment != 0 ||
        use.offset + sizeof(MapWords) > layout.header_offset)
      continue;
    std::array<uint64_t, sizeof(MapWords) / kWord> words{};
    for (size_t i = 0; i < words.size(); ++i) words[i] = arguments.WordAt(use.offset + i * kWord);
    if (const std::optional<MapMeasures> measures = MeasureMap(std::bit_cast<MapWords>(words))) {
      maps.push_back({use.offset, *measures,
                      use.StartsInside() && !use.place.freed &&
                          measures->tensor_bytes <= use.place.end - use.address});
    }
  }
  return maps;
}

}  // namespace

template <typename Words>
void CheckedLaunch::Append(const Words& words) {
  const size_t used = storage_.size();
  storage_.resize(used + sizeof(Words) / kWord);
  std::memcpy(&storage_[used], &words, sizeof(Words));
}

void CheckedLaunch::AppendBounds(const KernelLayout& layout, const KernelArguments& arguments,
                                 const Work& work, const Watches& watches) {
  absl::InlinedVector<std::pair<uint64_t, RootBounds>, 16> roots;
  for (const uint32_t offset : layout.root_offsets) {
    const uint64_t root = arguments.WordAt(offset);
    const RootBounds bounds =
        work.is_device_updatable
            ? instrument::kUnknownBounds
            : BoundsOf(root, roots.size(), PlaceAt(work.uses, offset), node_checks_.get());
    Append(watches.Narrow(offset, bounds));
    roots.emplace_back(root, bounds);
  }
  for (const instrument::Limit& limit : layout.limits) {
    const auto [root, bounds] = roots[limit.root];
    Append(Resolve(limit, root,
                   watches.Narrow(layout.root_offsets[limit.root], bounds, limit.sees_unwritten)));
  }
}

void CheckedLaunch::AppendFacts(const Kernel& kernel, const KernelArguments& arguments,
                                const Work& work, const Watches& watches) {
  const KernelLayout& layout = *kernel.layout;
  // No caller is to blame for a library's use of shared memory, so it may have all that it gets.
  const auto shared_bytes = static_cast<uint32_t>(
      RoundUp(uint64_t{layout.patches->shared_bytes} + work.shape.shared_bytes,
              kernel.module->of_library ? instrument::kSharedUnit : 1));
  Append(instrument::SharedFacts{shared_bytes, shared_bytes << instrument::kSharedLimitShift});
  absl::InlinedVector<RootAtLaunch, 16> roots;
  for (const uint32_t offset : layout.root_offsets) {
    const uint64_t root = arguments.WordAt(offset);
    const Place& place = PlaceAt(work.uses, offset);
    // A word that is no pointer would make a graph's node look stale.
    const RootBounds bounds =
        work.is_device_updatable
            ? instrument::kUnknownBounds
            : BoundsOf(root, roots.size(), place, place.tracked() ? node_checks_.get() : nullptr);
    // The device may reach past a registered range.
    const bool has_bounds = bounds.begin < bounds.end && place.kind != MemoryKind::kRegistered;
    roots.push_back(
        {{has_bounds ? bounds.begin : 0, has_bounds ? bounds.end : 0, root,
          place.in_block || place.kind == MemoryKind::kGraph, !place.tracked() && bounds.end != 0},
         place.tracked() ? bounds.end == 0 : bounds.end != 0});
    instrument::RootFacts& facts = roots.back().facts;
    Append(facts);
    // The judge knows the whole bounds, and the quick tests only what need not be seen.
    const RootBounds narrowed = watches.Narrow(offset, {facts.begin, facts.end});
    facts.begin = narrowed.begin;
    facts.end = narrowed.end;
  }
  for (const instrument::Patches::Window& window : layout.patches->windows) {
    std::span<const RootAtLaunch> own =
        std::span(roots).subspan(window.first_root, window.root_count);
    // Numbers count as a null pointer does: any access through them goes to the judge.
    static constexpr RootAtLaunch kNumbers[instrument::kMostRootsOfSite] = {{.is_invalid = true}};
    if (!CanCheck(own) && !work.is_device_updatable && std::ranges::all_of(own, IsMereNumber))
      own = std::span(kNumbers).first(own.size());
    has_unknown_root_ |= !CanCheck(own);
    for (const instrument::Interval interval : IntervalsOf(window, own)) Append(interval);
  }
  if (layout.patches->map_kinds.empty()) return;
  const std::vector<MapAtLaunch> maps = FindMaps(layout, arguments, work);
  for (const uint8_t kind : layout.patches->map_kinds)
    Append(ApproveMaps(maps, kind, shared_bytes));
}

void PrepareContext(const Kernel& kernel, ContextState& context, bool runs_now) {
  using HeapUse = CheckedModule::HeapUse;
  if (kernel.heap_use == HeapUse::kHidden) {
    context.Part<HiddenHeapCalls>();
    if (auto* runtime = context.FindPart<ContextRuntime>()) runtime->PrepareHeap(false);
  } else if (kernel.heap_use == HeapUse::kByName) {
    context.Part<ContextRuntime>().PrepareHeap(context.FindPart<HiddenHeapCalls>() == nullptr);
  }
  if (kernel.layout == nullptr || !runs_now) return;
  // It waits for the device, so better now than beside a kernel that waits for the recursive one.
  if (kernel.layout->recursive || (any_recursive_kernel && PendingWork(context.handle()).empty()))
    context.Part<ContextRuntime>().MakeRoomForRecursion();
}

CheckedLaunch::CheckedLaunch(const Kernel& kernel, const KernelArguments& arguments,
                             const Work& work, ContextState& context, const Watches& watches) {
  const KernelLayout& layout = *kernel.layout;
  auto& runtime = context.Part<ContextRuntime>();
  const uint32_t tag = TagFor(kernel, work, context);
  is_armed_ = runtime.address() != 0;
  if ((tag & instrument::kAcceptableTag) != 0) PadArguments(work.uses);
  runtime.PrepareForLaunch(layout.uses_table);
  if (work.stream == nullptr) {
    node_checks_ = std::make_shared<NodeChecks>(
        context, LaunchSite{kernel.module, &layout, work.stack}, work.shape);
    if (work.is_device_updatable) node_checks_->AddRoot(0, nullptr);
  }

  if (arguments.is_packed()) {
    storage_.resize(layout.header_offset / kWord);
    std::ranges::copy(arguments.packed(), reinterpret_cast<char*>(storage_.data()));
  }
  LaunchHeader header{.runtime = runtime.address(),
                      .node = node_checks_ != nullptr ? node_checks_->address() : 0,
                      .sequence = work.sequence,
                      .tag = tag};
  watches.CopyTo(header);
  if (header.sample.checks != 0) runtime.MakeRoomForSampling();
  Append(header);
  if (layout.patches) {
    AppendFacts(kernel, arguments, work, watches);
  } else {
    AppendBounds(layout, arguments, work, watches);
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
