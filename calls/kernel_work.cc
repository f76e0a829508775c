#include "calls/kernel_work.h"

#include "base/thread_id.h"
#include "calls/races/pinned_sources.h"
#include "calls/races/stream_races.h"
#include "kernels/sampling.h"
#include "kernels/unwritten_memory.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

// For a kernel without checks, whose arrays may yet have guards and canaries.
RunCoverage CoverageByGuards(const Uses& uses, bool hooked, std::atomic<uint64_t>* why) {
  bool guarded = false, unguarded = false;
  for (const Use& use : uses) {
    if (!LooksLikePointer(use) || use.place.kind == MemoryKind::kModuleGlobal) continue;
    const bool has_guards = use.place.kind == MemoryKind::kDevice && !use.place.in_block;
    guarded |= has_guards;
    unguarded |= !has_guards && !use.place.of_library;
  }
  const bool watched = !unguarded && (guarded || hooked);
  return {watched ? Coverage::kGuarded : Coverage::kUnchecked, why, unguarded};
}

}  // namespace

void RunCoverage::Count(uint64_t runs) const {
  CountLaunches(level, runs);
  if (why_not_exact != nullptr) *why_not_exact += runs;
  if (uses_unguarded_memory) GapCounter(Gap::kUnguardedMemory) += runs;
}

// For the checks that span launches.
void KernelWork::Follow(const StreamHandle& stream, Watches& watches) const {
  const instrument::KernelLayout* layout = work_.instrumented() ? work_.known->layout : nullptr;
  bool is_sampled = false;
  if (layout != nullptr && !layout->patches) {
    const uint64_t count = CountLikeLaunches(work_);
    is_sampled = IsSampled(GetOptions().uninitialized, count);
    watches.sample = ChooseSample(*layout, work_.shape, count);
    const bool for_races = IsSampled(GetOptions().races, count);
    if (for_races && (layout->defeated_checks & instrument::Sample::kRaces) != 0) {
      ++GapCounter(Gap::kRacesNotFollowed);
    } else if (is_sampled || for_races) {
      CountSampledLaunch();
    }
  }
  if (MayWaitUnseen(work_)) stream.state->Part<Timeline>().NoteUnseenOrder();
  FollowKernelWrites(work_, *stream.state,
                     is_sampled && !stream.state->Part<Timeline>().has_unseen_order(), watches);
  NoteDeviceMayWrite(work_, stream);
  if (FollowsStreamRaces(stream)) CheckLaunchOrder(work_, stream, watches);
}

KernelWork::KernelWork(const LaunchCall& call, ContextState& context, const StreamHandle* stream,
                       bool hooked)
    : work_{.api = call.api,
            .stream = call.stream,
            .thread = ThreadId(),
            .function = call.function,
            .shape = call.shape,
            .is_device_updatable = call.is_device_updatable,
            .library_call = LibraryCallScope::Current()},
      parameters_(call.parameters),
      extra_(call.extra) {
  const Kernel& kernel = FindKernel(call.function);
  const KernelArguments arguments(kernel, call.parameters, call.extra);
  work_.kernel = &kernel.name;
  work_.known = &kernel;
  work_.stack = work_.library_call != nullptr ? work_.library_call->stack : CaptureStack();
  if (!call.is_device_updatable) arguments.Describe(work_);

  std::atomic<uint64_t>* why = hooked ? kernel.gap : &GapCounter(Gap::kPastTheHooks);
  const bool has_checks = hooked && kernel.layout != nullptr && arguments.IsWellFormed();
  if (has_checks) work_.coverage = Coverage::kExact;
  PrepareContext(kernel, context, stream != nullptr);
  Watches watches;
  if (stream != nullptr) Follow(*stream, watches);
  if (has_checks) {
    work_.sequence = NextSequence();
    if (checked_.emplace(kernel, arguments, work_, context, watches).is_armed()) {
      if (why == nullptr && checked_->has_unknown_root()) why = &GapCounter(Gap::kUnknownMemory);
      if (why == nullptr && kernel.layout->patches && kernel.layout->uses_table &&
          stream == nullptr)
        why = &GapCounter(Gap::kPatchedNode);
      coverage_ = {work_.coverage = why != nullptr ? Coverage::kPartial : Coverage::kExact, why};
      return;
    }
    work_.sequence = 0;
    why = &GapCounter(Gap::kNoMemoryForChecks);
  }
  coverage_ = CoverageByGuards(work_.uses, hooked, why);
  // The call's operands stand for its kernels' accesses.
  if (work_.library_call != nullptr && work_.library_call->operands_valid)
    coverage_.uses_unguarded_memory = false;
  work_.coverage = coverage_.level;
}

}  // namespace cudaguard
