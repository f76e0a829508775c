// Prepares one kernel for the driver, as a launch or as a node of a graph.
#pragma once

#include <atomic>
#include <memory>

#include "base/coverage.h"
#include "cupti/launch_tracer.h"
#include "kernels/inline_checks.h"
#include "timeline/launch_record.h"

namespace cudaguard {

// How well one run of a kernel is checked.
struct RunCoverage {
  Coverage level = Coverage::kExact;
  std::atomic<uint64_t>* why_not_exact = nullptr;
  bool uses_unguarded_memory = false;

  void Count(uint64_t runs = 1) const;
  auto operator<=>(const RunCoverage&) const = default;  // NOLINT(modernize-use-nullptr)
};

LaunchRequest RequestFor(const LaunchCall& call, CUcontext context, bool in_graph);

// `checked` is null for a launch whose arguments we cannot change.
KernelRun DescribeRun(const LaunchRequest& request, const CheckedLaunch* checked);
RunCoverage CoverageOf(const KernelRun& run, const CheckedLaunch* checked);

}  // namespace cudaguard
