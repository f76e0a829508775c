#include "inline_checks/inline_checks.h"

#include "report/coverage.h"

namespace cudaguard {

CheckedLaunch::CheckedLaunch(const LaunchRequest& request)
    : parameters_(request.parameters), extra_(request.extra) {
  static std::atomic<uint64_t>& gap =
      CoverageGap("not-seen-loading", "Kernels whose module was not seen loading ran unchanged.");
  gap_ = &gap;
}

void BeforeReplay(std::span<const std::shared_ptr<NodeChecks>>, CUcontext, Sequence, StackId) {}

std::optional<KernelInfo> FirstAccessThrough(CUfunction, uint32_t) { return std::nullopt; }

void CollectKernelFindings() {}

bool CollectKernelFindingsAfterFault() { return false; }

void ForgetInlineChecks(CUcontext) {}

}  // namespace cudaguard
