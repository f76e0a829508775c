// One piece of work for the GPU, decoded once for every check: a launch, a copy, a graph's kernel
// node, or a graph's replay.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/coverage.h"
#include "base/launch_shape.h"
#include "shadow/use.h"
#include "timeline/library_call.h"

namespace cudaguard {

struct Kernel;

struct Work {
  // A kernel with checks is told its sequence, so it has one from the start. Other work gets one
  // when the driver has accepted it, which puts it after the canaries that were painted for it.
  Sequence sequence = 0;
  const char* api = "";
  CUstream stream = nullptr;  // Resolved. Null for a node.
  uint32_t thread = 0;
  StackId stack = kNoStack;
  Coverage coverage = Coverage::kUnchecked;  // For a replay, the worst of its nodes'.
  Uses uses;                                 // For a kernel, its arguments in tracked memory.

  const std::string* kernel = nullptr;  // Mangled, and never destroyed. Null for other work.
  const Kernel* known = nullptr;        // What the registry has of it; never destroyed either.
  CUfunction function = nullptr;
  LaunchShape shape;
  uint64_t argument_hash = 0;
  bool is_device_updatable =
      false;  // A kernel may give this node other arguments, so it has no uses.
  std::shared_ptr<const LibraryCall> library_call;  // The one that launched the kernel.

  std::shared_ptr<const std::vector<Work>> nodes;  // Set for a replay.

  bool instrumented() const { return IsInstrumented(coverage); }
  std::span<const Work> kernels() const { return nodes ? std::span(*nodes) : std::span(this, 1); }
  // Equal for launches that differ in nothing but their time.
  uint64_t Signature() const;
};

// Whether a kernel's argument is likely a pointer. A pair of integers can look like an address in
// a wide guard, but hardly like one that is next to an allocation.
bool LooksLikePointer(const Use& argument);

// Visits the allocations that a kernel's arguments lead to now, ignoring pool blocks.
void ForEachAllocationOf(const Work& kernel, absl::FunctionRef<void(const Allocation&)> visit);

}  // namespace cudaguard
