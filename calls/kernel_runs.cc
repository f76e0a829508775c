#include "calls/kernel_runs.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"

namespace cudaguard {

void RunCoverage::Count(uint64_t runs) const {
  CountLaunches(level, runs);
  if (why_not_exact != nullptr) *why_not_exact += runs;
  if (!uses_unguarded_memory) return;
  static auto& gap = GapCounter(Gap::kUnguardedMemory);
  gap += runs;
}

LaunchRequest RequestFor(const LaunchCall& call, CUcontext context, bool in_graph) {
  const LibraryCall* library_call = LibraryCallScope::Current();
  return {.function = call.function,
          .context = context,
          .grid = call.grid,
          .block = call.block,
          .shared_bytes = call.shared_bytes,
          .parameters = call.parameters,
          .extra = call.extra,
          .sequence = NextSequence(),
          .stack = library_call != nullptr ? library_call->stack : CaptureStack(),
          .in_graph = in_graph};
}

KernelRun DescribeRun(const LaunchRequest& request, const CheckedLaunch* checked) {
  const Kernel& kernel =
      LookUpKernel(request.function, checked != nullptr && checked->is_rewritten());
  const LibraryCall* call = LibraryCallScope::Current();
  return {.kernel = &kernel,
          .function = request.function,
          .grid = request.grid,
          .block = request.block,
          .shared_bytes = request.shared_bytes,
          .arguments = ScanArguments(kernel, request.parameters, request.extra),
          .stack = request.stack,
          .exact = checked != nullptr && checked->gap() == nullptr,
          .library_call = call != nullptr ? std::make_shared<const LibraryCall>(*call) : nullptr};
}

RunCoverage CoverageOf(const KernelRun& run, const CheckedLaunch* checked) {
  if (run.exact) return {};
  static auto& past_hooks = GapCounter(Gap::kPastTheHooks);
  bool guarded = false;
  absl::InlinedVector<StackId, 8> made_without_guards;
  ForEachOuterAllocation(run, [&](const Allocation& allocation) {
    if (allocation.kind == MemoryKind::kDevice) {
      guarded = true;
    } else if (allocation.kind != MemoryKind::kModuleGlobal) {
      made_without_guards.push_back(allocation.stack);
    }
  });
  const bool unguarded = !std::ranges::all_of(made_without_guards, PassesThroughNvidiaLibrary);
  const bool watched = guarded || (!unguarded && checked != nullptr);
  return {watched ? Coverage::kGuarded : Coverage::kUnchecked,
          checked != nullptr ? checked->gap() : &past_hooks, unguarded};
}

}  // namespace cudaguard
