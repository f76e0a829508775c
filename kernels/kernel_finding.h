// Turns a kernel's record of a bad access into a finding.
#pragma once

#include <optional>
#include <string>

#include "base/driver/context_state.h"
#include "instrument/device/abi.h"
#include "kernels/launch_tags.h"
#include "kernels/modules/kernel_registry.h"
#include "report/finding.h"
#include "report/reporter.h"

namespace cudaguard {

struct FailedAccess {
  instrument::Record record;
  LaunchSite launch;
  instrument::AccessSite site;
  ContextState& context;
};

// Nullopt if the record names no launch or site that we know.
std::optional<FailedAccess> Interpret(const instrument::Record& record, ContextState& context);

Site SiteOf(const FailedAccess& access);

// Slow, as it symbolises stacks.
Finding Describe(const FailedAccess& access);

// One line that tells why we made the launch trap.
std::string DescribeStop(const FailedAccess& access);

// The place in a checked kernel of the site with that number, as records have it.
KernelInfo KernelAt(const LaunchSite& launch, uint32_t site);
// The name of the site's array; empty if it has none.
std::string ArrayName(const instrument::AccessSite& site);
// A finding with the launch's stack, shape, kernel and thread.
Finding DescribeLaunchOf(const FailedAccess& access);

// The first access that a checked kernel makes through the pointer at byte `offset` of its packed
// parameters, if the analysis found one. With `writes`, a write if there is one.
std::optional<KernelInfo> FirstAccessThrough(const Kernel& kernel, uint32_t offset,
                                             bool writes = false);

// Whether a checked kernel's stack has no static bound. No check sees it overflow.
bool IsRecursive(CUfunction function);

}  // namespace cudaguard
