// Appends the checks' parameter to a launch. This runs for every launch, so in the steady state it
// takes no lock and makes no driver call.
#pragma once

#include <memory>

#include "absl/container/inlined_vector.h"
#include "base/driver/context_state.h"
#include "kernels/kernel_arguments.h"
#include "kernels/node_checks.h"
#include "kernels/watches.h"
#include "timeline/work.h"

namespace cudaguard {

// Call for every launch or node, before any other check has put work into a stream for it.
void PrepareContext(const Kernel& kernel, ContextState& context, bool runs_now);

// The arguments to hand to the driver. It points into itself and into the program's arguments.
class CheckedLaunch {
 public:
  // `kernel` has checks, and `arguments` are well formed. Work without a stream is a graph's node,
  // which runs later, perhaps many times.
  CheckedLaunch(const Kernel& kernel, const KernelArguments& arguments, const Work& work,
                ContextState& context, const Watches& watches);
  CheckedLaunch(const CheckedLaunch&) = delete;
  CheckedLaunch& operator=(const CheckedLaunch&) = delete;

  void** parameters() { return packed_size_ == 0 ? pointers_.data() : nullptr; }
  void** extra() { return packed_size_ != 0 ? pointers_.data() : nullptr; }
  // False if there was no memory for the checks, which then let every access pass.
  bool is_armed() const { return is_armed_; }
  // Whether some pointer leads to memory whose bounds are not known, and so goes unchecked.
  bool has_unknown_root() const { return has_unknown_root_; }
  // Set for a node.
  const std::shared_ptr<NodeChecks>& node_checks() const { return node_checks_; }

 private:
  template <typename Words>
  void Append(const Words& words);
  void AppendBounds(const instrument::KernelLayout& layout, const KernelArguments& arguments,
                    const Work& work, const Watches& watches);
  void AppendFacts(const Kernel& kernel, const KernelArguments& arguments, const Work& work,
                   const Watches& watches);

  bool is_armed_ = false;
  bool has_unknown_root_ = false;
  std::shared_ptr<NodeChecks> node_checks_;
  size_t packed_size_ = 0;
  absl::InlinedVector<void*, 32> pointers_;
  absl::InlinedVector<uint64_t, 128> storage_;
};

}  // namespace cudaguard
