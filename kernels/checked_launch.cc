// Appends the checks' parameter to a launch. This runs for every launch, so in the steady state it
// takes no lock and makes no driver call.
#include <algorithm>
#include <array>
#include <cstring>

#include "absl/hash/hash.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/driver/packed_parameters.h"
#include "base/thread_id.h"
#include "kernels/context_runtime.h"
#include "kernels/inline_checks.h"
#include "kernels/launch_tags.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/node_checks.h"
#include "kernels/recent_launches.h"
#include "shadow/range_check.h"

namespace cudaguard {
namespace {

using instrument::KernelLayout;
using instrument::LaunchHeader;
using instrument::RootBounds;

constexpr size_t kWord = sizeof(uint64_t);

// What stays the same for launches of one kernel from one place.
struct Plan {
  CUfunction function;
  CUcontext context;
  uint64_t registry_version;
  StackId stack;
  uint32_t tag;
  KernelChecks kernel;
  ContextRuntime* runtime;
};

const Plan& PlanFor(const LaunchRequest& request) {
  static thread_local std::array<Plan, 512> plans{};
  Plan& plan = plans[absl::HashOf(request.function, request.stack) % plans.size()];
  const uint64_t version = registry_version.load(std::memory_order_acquire);
  if (plan.function == request.function && plan.stack == request.stack &&
      plan.context == request.context && plan.registry_version == version) {
    return plan;
  }
  plan = {
      request.function, request.context, version, request.stack, 0, FindKernel(request.function)};
  if (plan.kernel.layout == nullptr) return plan;
  plan.tag = TagOf({plan.kernel.module, plan.kernel.layout, request.stack});
  plan.runtime = &ContextRuntime::Of(request.context ? request.context : CurrentContext());
  if (plan.kernel.layout->uses_table) RegisterVariablesBeside(request.function);
  return plan;
}

// An unknown root tends to come again, and asking the driver about it is slow.
bool IsUnreachable(uint64_t address) {
  struct Answer {
    uint64_t page;
    uint64_t table_version;
    bool unreachable;
  };
  static thread_local std::array<Answer, 64> answers{};
  const uint64_t page = address / 4096 + 1;
  const uint64_t version = Mirror().outer_version();
  Answer& answer = answers[absl::HashOf(page) % answers.size()];
  if (answer.page != page || answer.table_version != version) {
    answer = {page, version, IsUnreachableFromDevice(address)};
  }
  return answer.unreachable;
}

RootBounds BoundsOf(uint64_t root, NodeChecks* node) {
  const std::optional<Allocation> found = Shadow().Find(root);
  const bool live = found && (!found->freed() || found->kind == MemoryKind::kGraph);
  if (node != nullptr && root != 0) node->AddRoot(live ? &*found : nullptr);
  if (live) return {found->address, found->end()};
  return !found && IsUnreachable(root) ? instrument::kUnreachableBounds
                                       : instrument::kUnknownBounds;
}

// Loops pass the same pointers again and again, and threads need not meet at the table's lock.
RootBounds RecentBoundsOf(uint64_t root) {
  struct Recent {
    uint64_t root;
    uint64_t version;
    RootBounds bounds;
  };
  static thread_local std::array<Recent, 64> recents{};
  Recent& recent = recents[absl::HashOf(root) % recents.size()];
  const uint64_t version = Shadow().version();
  if (recent.root == root && recent.version == version) return recent.bounds;
  const RootBounds bounds = BoundsOf(root, nullptr);
  // Only the table's own answers, since the driver's depend on the device.
  if (bounds.begin != bounds.end) recent = {root, version, bounds};
  return bounds;
}

// The program's own parameters, in either of the two ways that the driver takes them.
class Arguments {
 public:
  Arguments(const LaunchRequest& request, const KernelLayout& layout)
      : layout_(layout), pointers_(request.parameters), packed_(PackedParameters(request.extra)) {
    // Past the parameters there may be padding, or our own from a graph node that was read back.
    if (packed_) packed_ = packed_->substr(0, layout.header_offset);
  }

  // If not, the driver is left to refuse the launch.
  bool IsWellFormed() const {
    if (layout_.parameters.empty()) return true;
    if (pointers_ == nullptr) return is_packed();
    return std::none_of(pointers_, pointers_ + layout_.parameters.size(), std::logical_not()) &&
           !is_packed();
  }

  bool is_packed() const { return packed_.has_value(); }
  absl::string_view packed() const { return packed_.value_or(""); }

  uint64_t WordAt(uint32_t offset) const {
    absl::string_view bytes = absl::ClippedSubstr(packed(), offset);
    if (!is_packed()) {
      const size_t index = ParameterIndex(layout_, offset);
      const auto [start, size] = layout_.parameters[index];
      bytes =
          absl::ClippedSubstr({static_cast<const char*>(pointers_[index]), size}, offset - start);
    }
    uint64_t word = 0;
    if (bytes.size() >= kWord) std::memcpy(&word, bytes.data(), kWord);
    return word;
  }

 private:
  const KernelLayout& layout_;
  void** pointers_;
  std::optional<absl::string_view> packed_;
};

std::atomic<uint64_t>& NoMemoryGap() {
  static std::atomic<uint64_t>& gap = GapCounter(Gap::kNoMemoryForChecks);
  return gap;
}

}  // namespace

CheckedLaunch::CheckedLaunch(const LaunchRequest& request)
    : parameters_(request.parameters), extra_(request.extra) {
  const Plan& plan = PlanFor(request);
  if (plan.kernel.layout == nullptr) {
    gap_ = plan.kernel.gap;
    return;
  }
  is_rewritten_ = true;
  const KernelLayout& layout = *plan.kernel.layout;
  const Arguments arguments(request, layout);
  if (!arguments.IsWellFormed()) return;
  if (plan.kernel.gap != nullptr) plan.kernel.gap->fetch_add(1, std::memory_order_relaxed);
  if (plan.runtime->address() == 0) gap_ = &NoMemoryGap();
  plan.runtime->PrepareForLaunch(layout.uses_table);
  if (request.in_graph) {
    node_checks_ = std::make_shared<NodeChecks>(
        *plan.runtime, LaunchSite{plan.kernel.module, &layout, request.stack});
  } else {
    if (layout.recursive) plan.runtime->MakeRoomForRecursion();
    NoteLaunch(request.sequence, {request.grid, request.block, ThreadId()});
  }

  const size_t own_bytes = arguments.is_packed() ? layout.header_offset : 0;
  storage_.resize((own_bytes + sizeof(LaunchHeader) +
                   layout.root_offsets.size() * sizeof(RootBounds) +
                   layout.limits.size() * sizeof(instrument::LimitValues)) /
                  kWord);
  char* const start = reinterpret_cast<char*>(storage_.data());
  std::ranges::copy(arguments.packed(), start);
  char* next = start + own_bytes;
  const auto append = [&](const auto& value) {
    std::memcpy(next, &value, sizeof(value));
    next += sizeof(value);
  };
  append(LaunchHeader{.runtime = plan.runtime->address(),
                      .node = node_checks_ != nullptr ? node_checks_->address() : 0,
                      .sequence = request.sequence,
                      .tag = plan.tag});
  absl::InlinedVector<std::pair<uint64_t, RootBounds>, 16> roots;
  for (const uint32_t offset : layout.root_offsets) {
    const uint64_t root = arguments.WordAt(offset);
    const RootBounds bounds =
        request.in_graph ? BoundsOf(root, node_checks_.get()) : RecentBoundsOf(root);
    append(bounds);
    if (!layout.limits.empty()) roots.emplace_back(root, bounds);
  }
  for (const instrument::Limit& limit : layout.limits) {
    append(Resolve(limit, roots[limit.root].first, roots[limit.root].second));
  }

  if (arguments.is_packed()) {
    packed_size_ = storage_.size() * kWord;
    pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, storage_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                 &packed_size_, CU_LAUNCH_PARAM_END};
  } else {
    pointers_.assign(request.parameters, request.parameters + layout.parameters.size());
    pointers_.push_back(storage_.data());
  }
  parameters_ = arguments.is_packed() ? nullptr : pointers_.data();
  extra_ = arguments.is_packed() ? pointers_.data() : nullptr;
}

void ForgetInlineChecks(CUcontext context) {
  ContextRuntime::Close(context);
  ForgetHandles(context);
}

}  // namespace cudaguard
