#include "kernels/node_checks.h"

#include <algorithm>
#include <mutex>

#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/mutex.h"
#include "kernels/mailboxes.h"
#include "kernels/sampling.h"

namespace cudaguard {

using instrument::NodeState;

NodeChecks::NodeChecks(ContextState& context, const LaunchSite& site, const LaunchShape& shape)
    : context_(context.shared_from_this()),
      runtime_(context.Part<ContextRuntime>()),
      site_(site),
      shape_(shape),
      address_(runtime_.address() != 0 ? runtime_.NewNodeState() : 0),
      looks_up_(site.kernel->uses_table) {}

NodeChecks::~NodeChecks() {
  if (address_ != 0) runtime_.DeleteNodeState(address_);
}

void NodeChecks::AddRoot(size_t index, const Place* place) {
  if (place == nullptr) {
    looks_up_ = true;
  } else if (place->kind != MemoryKind::kGraph && place->begin != place->end) {
    roots_.push_back({index, {place->begin, place->end}});
  }
}

// A pool block that was freed stays the graph's for as long as the memory under it lasts, and so
// does memory that was mapped again in place.
uint32_t NodeChecks::FindStaleRoots() const {
  uint32_t bits = 0;
  for (const auto& [index, root] : roots_) {
    const std::optional<Allocation> now = Shadow().FindOuter(root.begin);
    if (!now || now->freed() || !now->Holds(root.begin, root.end - root.begin))
      bits |= instrument::StaleBit(index);
  }
  return bits;
}

std::optional<NodeState> NodeChecks::PrepareReplay(Sequence sequence, StackId stack) {
  if (site_.kernel->recursive) runtime_.MakeRoomForRecursion();
  if (address_ == 0) return std::nullopt;
  runtime_.PrepareForLaunch(site_.kernel->uses_table);
  const std::lock_guard lock(mutex_);
  NodeState next = state_;
  if (state_.tag == 0 || stack != replay_stack_) {
    next.tag = TagOf({site_.module, site_.kernel, stack, site_.stack});
    replay_stack_ = stack;
  }
  const TableMirror& mirror = Mirror();
  const uint64_t outer_version = mirror.outer_version();
  if (std::exchange(outer_version_, outer_version) != outer_version) next.stale = FindStaleRoots();

  const uint64_t table_version = mirror.version();
  const bool table_changed = std::exchange(table_version_, table_version) != table_version;
  next.sample = ChooseSample(*site_.kernel, shape_, ++replays_);
  if (next.sample.checks != 0) {
    runtime_.MakeRoomForSampling();
    CountSampledLaunch();
  }
  const bool samples_alike =
      std::bit_cast<uint64_t>(next.sample) == std::bit_cast<uint64_t>(state_.sample);
  // Failing replays need sequences of their own, or they would be taken for one endless launch.
  const bool needs_sequence = (table_changed && (looks_up_ || next.stale)) || AnyKernelHasFailed();
  if (!needs_sequence && samples_alike && next.tag == state_.tag && next.stale == state_.stale)
    return std::nullopt;
  next.sequence = sequence;
  return state_ = next;
}

// The writes go on the replay's stream, since an earlier replay may still need the old states.
void BeforeReplay(std::span<const std::shared_ptr<NodeChecks>> nodes, CUstream stream,
                  Sequence sequence, StackId stack) {
  // The driver takes a copy this small without waiting for the stream.
  constexpr size_t kMostStatesInOneCopy = 1024;
  std::vector<std::pair<uint64_t, NodeState>> changed;
  for (const std::shared_ptr<NodeChecks>& node : nodes) {
    if (const auto state = node->PrepareReplay(sequence, stack))
      changed.emplace_back(node->address(), *state);
  }
  if (changed.empty()) return;

  std::ranges::sort(changed, {}, &std::pair<uint64_t, NodeState>::first);
  const OwnCallScope scope;
  std::vector<NodeState> run;
  for (auto next = changed.begin(); next != changed.end(); run.clear()) {
    const uint64_t start = next->first;
    for (; next != changed.end() && next->first == start + run.size() * sizeof(NodeState) &&
           run.size() < kMostStatesInOneCopy;
         ++next) {
      run.push_back(next->second);
    }
    CUDAGUARD_DRIVER(cuMemcpyHtoDAsync)(start, run.data(), run.size() * sizeof(NodeState), stream);
  }
}

}  // namespace cudaguard
