// The small number by which a kernel tells the host where it was launched from. Thread-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/modules/checked_module.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

struct LaunchSite {
  const CheckedModule* module = nullptr;
  const instrument::KernelLayout* kernel = nullptr;
  StackId stack = kNoStack;
  std::optional<StackId> node_stack;  // For a graph's replay: where the node was made.

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the comparison with 0 that this generates.
  auto operator<=>(const LaunchSite&) const = default;
};

// Never 0.
uint32_t TagOf(const LaunchSite& site);
std::optional<LaunchSite> LaunchSiteOf(uint32_t tag);

}  // namespace cudaguard
