// What the flight recorder keeps of one launch.
#pragma once

#include <cuda.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/sequence.h"
#include "kernels/modules/kernel_catalog.h"
#include "report/finding.h"
#include "shadow/allocation.h"
#include "timeline/library_call.h"

namespace cudaguard {

// A kernel with its shape and arguments, launched directly or as a node of a graph.
struct KernelRun {
  const Kernel* kernel = nullptr;
  CUfunction function = nullptr;
  Dim3 grid{};
  Dim3 block{};
  uint32_t shared_bytes = 0;
  ArgumentScan arguments;
  StackId stack = kNoStack;
  bool exact = false;  // It carries inline checks.
  std::shared_ptr<const LibraryCall> library_call;
};

struct LaunchRecord {
  // For a replay only its stack and `exact`, which holds if it does for every node.
  KernelRun run;
  std::shared_ptr<const std::vector<KernelRun>> graph;  // Set for a replay.
  const char* api = "";
  CUcontext context = nullptr;
  CUstream stream = nullptr;  // Resolved, so never null.
  uint32_t thread = 0;
  Sequence sequence = 0;

  std::span<const KernelRun> runs() const { return graph ? std::span(*graph) : std::span(&run, 1); }
  // Equal for launches that differ in nothing but their time.
  uint64_t Signature() const;
};

// The tracked allocation that an argument points into, or just past.
std::optional<Allocation> AllocationOf(const PointerArgument& argument);
// The same for all of a kernel's, ignoring pool blocks. `visit` runs under the shadow table's lock.
void ForEachOuterAllocation(const KernelRun& run, absl::FunctionRef<void(const Allocation&)> visit);

}  // namespace cudaguard
