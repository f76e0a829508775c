// A kernel node's parameters are fixed when it is made, so what changes between replays reaches
// the kernel through a few words of device memory.
#pragma once

#include <cstdint>
#include <vector>

#include "instrument/device/abi.h"
#include "kernels/context_runtime.h"
#include "kernels/launch_tags.h"

namespace cudaguard {

// Not thread-safe.
class NodeChecks {
 public:
  NodeChecks(ContextRuntime& runtime, const LaunchSite& site);
  ~NodeChecks();
  NodeChecks(const NodeChecks&) = delete;
  NodeChecks& operator=(const NodeChecks&) = delete;

  // Of its NodeState; 0 if there was no memory for one.
  uint64_t address() const { return address_; }
  const instrument::NodeState& state() const { return state_; }

  // Call with what each of the node's pointers leads to, or null if that is unknown.
  void AddRoot(const Allocation* allocation);

  // Returns whether state() changed, and so has to be written before the replay.
  bool PrepareReplay(Sequence sequence, StackId stack);

 private:
  bool AnyRootIsGone() const;

  ContextRuntime& runtime_;
  const LaunchSite site_;
  const uint64_t address_;
  std::vector<instrument::RootBounds> roots_;
  bool looks_up_;  // Even correct accesses are judged by the table, so by the replay's sequence.

  instrument::NodeState state_{};
  StackId replay_stack_ = kNoStack;
  uint64_t table_version_ = 0;
  uint64_t outer_version_ = 0;
};

}  // namespace cudaguard
