// A kernel node's parameters are fixed when it is made, so what changes between replays reaches
// the kernel through a few words of device memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/launch_shape.h"
#include "instrument/device/abi.h"
#include "kernels/context_runtime.h"
#include "kernels/launch_tags.h"
#include "shadow/use.h"

namespace cudaguard {

// Whoever may replay the node keeps this alive.
class NodeChecks {
 public:
  NodeChecks(ContextState& context, const LaunchSite& site, const LaunchShape& shape);
  ~NodeChecks();
  NodeChecks(const NodeChecks&) = delete;
  NodeChecks& operator=(const NodeChecks&) = delete;

  // Of its NodeState; 0 if there was no memory for one.
  uint64_t address() const { return address_; }

  // Call with what each of the node's pointers leads to, or null if that is unknown.
  void AddRoot(size_t index, const Place* place);

  // The new state, if it has to be written before the replay. Thread-safe.
  std::optional<instrument::NodeState> PrepareReplay(Sequence sequence, StackId stack);

 private:
  uint32_t FindStaleRoots() const;

  const std::shared_ptr<ContextState> context_;  // A node may outlive its context.
  ContextRuntime& runtime_;
  const LaunchSite site_;
  const LaunchShape shape_;
  const uint64_t address_;
  std::vector<std::pair<size_t, instrument::RootBounds>> roots_;
  bool looks_up_;  // Even correct accesses are judged by the table, so by the replay's sequence.

  Mutex mutex_{LockRank::kReplay};  // Guards all below.
  instrument::NodeState state_{};
  StackId replay_stack_ = kNoStack;
  uint64_t replays_ = 0;
  uint64_t table_version_ = 0;
  uint64_t outer_version_ = 0;
};

// Call before each replay of a graph that holds `nodes`, unless `stream` is capturing.
void BeforeReplay(std::span<const std::shared_ptr<NodeChecks>> nodes, CUstream stream,
                  Sequence sequence, StackId stack);

}  // namespace cudaguard
