// What the launch, graph and lifetime hooks ask of the inline checks. Thread-safe.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "base/sequence.h"
#include "report/finding.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

// A launch or a kernel node, as the program gave it.
struct LaunchRequest {
  CUfunction function = nullptr;  // May be a CUkernel.
  CUcontext context = nullptr;
  Dim3 grid{};
  Dim3 block{};
  uint32_t shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  Sequence sequence = 0;
  StackId stack = kNoStack;
  bool in_graph = false;  // It runs later, perhaps many times.
};

// The checks' state for one kernel node; whoever may replay the node keeps it alive.
class NodeChecks;

// The arguments to hand to the driver. It points into itself and into the request's arguments.
class CheckedLaunch {
 public:
  explicit CheckedLaunch(const LaunchRequest& request);
  CheckedLaunch(const CheckedLaunch&) = delete;
  CheckedLaunch& operator=(const CheckedLaunch&) = delete;

  void** parameters() const { return parameters_; }
  void** extra() const { return extra_; }
  // Whether the kernel was rewritten, and so takes one more parameter than the program knows of.
  bool is_rewritten() const { return is_rewritten_; }
  // Null if the kernel carries inline checks; else the counter of why not, for the caller to raise
  // at each run.
  std::atomic<uint64_t>* gap() const { return gap_; }
  // Set for a checked kernel in a graph.
  const std::shared_ptr<NodeChecks>& node_checks() const { return node_checks_; }

 private:
  void** parameters_ = nullptr;
  void** extra_ = nullptr;
  bool is_rewritten_ = false;
  std::atomic<uint64_t>* gap_ = nullptr;
  std::shared_ptr<NodeChecks> node_checks_;
  size_t packed_size_ = 0;
  absl::InlinedVector<void*, 32> pointers_;
  absl::InlinedVector<uint64_t, 64> storage_;
};

// Call before each replay of a graph that holds `nodes`, unless `stream` is capturing.
void BeforeReplay(std::span<const std::shared_ptr<NodeChecks>> nodes, CUcontext context,
                  CUstream stream, Sequence sequence, StackId stack);

// The first access that a checked kernel makes through the pointer at byte `offset` of its packed
// parameters, if the analysis found one.
std::optional<KernelInfo> FirstAccessThrough(CUfunction function, uint32_t offset);

// Whether a checked kernel's stack has no static bound. No check sees it overflow.
bool IsRecursive(CUfunction function);

// Reports what kernels have found so far. Cheap if that is nothing; works after a fault.
void CollectKernelFindings();

// The same after a device fault. Returns whether a report explains the fault, as when we stopped
// a launch that kept failing, so that it needs no finding of its own.
bool CollectKernelFindingsAfterFault();

// The same with exact counts, for which it reads device memory. Call it before the summary.
void CountKernelFindings();

// Call once `context` is idle and about to be destroyed.
void ForgetInlineChecks(CUcontext context);

}  // namespace cudaguard
