// Decodes one kernel for the checks and prepares it for the driver, as a launch or a graph's node.
#pragma once

#include <atomic>
#include <optional>

#include "cupti/launch_tracer.h"
#include "kernels/checked_launch.h"
#include "timeline/timeline.h"
#include "timeline/work.h"

namespace cudaguard {

// What the summary counts for each run of a kernel.
struct RunCoverage {
  Coverage level = Coverage::kExact;
  std::atomic<uint64_t>* why_not_exact = nullptr;
  bool uses_unguarded_memory = false;

  void Count(uint64_t runs = 1) const;
  auto operator<=>(const RunCoverage&) const = default;  // NOLINT(modernize-use-nullptr)
};

class KernelWork {
 public:
  // Without a `stream` it makes a node. Without `hooked`, its arguments cannot be changed.
  KernelWork(const LaunchCall& call, ContextState& context, const StreamHandle* stream,
             bool hooked);

  const Work& work() const { return work_; }
  const RunCoverage& coverage() const { return coverage_; }
  // What to hand to the driver.
  void** parameters() { return checked_ ? checked_->parameters() : parameters_; }
  void** extra() { return checked_ ? checked_->extra() : extra_; }
  // Set for a node with checks.
  std::shared_ptr<NodeChecks> node_checks() const {
    return checked_ ? checked_->node_checks() : nullptr;
  }

 private:
  void Follow(const StreamHandle& stream, Watches& watches) const;

  Work work_;
  RunCoverage coverage_;
  void** const parameters_;
  void** const extra_;
  std::optional<CheckedLaunch> checked_;
};

}  // namespace cudaguard
