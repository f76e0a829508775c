#include "calls/graphs.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/per_thread.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

using Node = std::shared_ptr<const NodeRecord>;
using Nodes = std::unordered_map<CUgraphNode, Node>;

struct Executable {
  Nodes nodes;  // None has bodies.
  std::set<CUgraphNode> once_disabled;
  bool knows_its_copies = true;
  bool orders_unseen = false;              // It has nodes such as events and host functions.
  std::shared_ptr<const ReplayPlan> plan;  // Made at the first replay after a change.
};

struct Registry {
  Mutex mutex{LockRank::kGraphs};
  std::unordered_map<CUgraph, Nodes> graphs;
  std::unordered_map<CUgraphNode, CUgraph> owners;
  std::unordered_map<CUgraphExec, Executable> executables;

  // The same node, with what its bodies hold now.
  Node Frozen(const Node& node) {
    if (node->bodies.empty()) return node;
    NodeRecord frozen = *node;
    for (CUgraph body : std::exchange(frozen.bodies, {})) {
      for (const auto& [handle, inner] : FrozenNodes(body)) frozen.nested.push_back(inner);
    }
    return std::make_shared<const NodeRecord>(std::move(frozen));
  }

  Nodes FrozenNodes(CUgraph graph) {
    const auto known = graphs.find(graph);
    Nodes nodes = known != graphs.end() ? known->second : Nodes();
    for (auto& [handle, node] : nodes) node = Frozen(node);
    return nodes;
  }

  void Put(CUgraph graph, CUgraphNode handle, Node node) {
    graphs[graph][handle] = std::move(node);
    owners[handle] = graph;
  }

  void Clear(CUgraph graph) {
    const auto cleared = graphs.extract(graph);
    if (!cleared) return;
    for (const auto& [handle, node] : cleared.mapped()) {
      owners.erase(handle);
      for (CUgraph body : node->bodies) Clear(body);
    }
  }
};

// Changes whenever a plan may have become outdated.
std::atomic<uint64_t> executables_version = 1;

template <typename Action>
auto WithRegistry(Action action) {
  auto& registry = Immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  return action(registry);
}

template <typename Change>
void ChangeExecutable(CUgraphExec handle, CUgraphNode node, Change change) {
  WithRegistry([&](Registry& registry) {
    Executable& executable = registry.executables[handle];
    // After a whole-graph update our nodes have the newer graph's handles, and calls the older's.
    if (!executable.nodes.contains(node)) executable.knows_its_copies = false;
    change(executable);
    executable.plan = nullptr;
    ++executables_version;
  });
}

void CollectKernels(const Node& node, std::vector<const NodeRecord*>& kernels) {
  if (node->kernel) kernels.push_back(node.get());
  for (const Node& inner : node->nested) CollectKernels(inner, kernels);
}

ReplayPlan MakePlan(const Executable& executable) {
  ReplayPlan plan;
  std::vector<const NodeRecord*> kernels;
  for (const auto& [handle, node] : executable.nodes) {
    CollectKernels(node, kernels);
    if (!node->copied.empty() && executable.knows_its_copies &&
        !executable.once_disabled.contains(handle)) {
      plan.copies.push_back(node);
      plan.uses.Add(node->copy);
    }
  }
  std::ranges::sort(kernels, {}, &NodeRecord::made_at);
  // What a disabled node or a conditional one is given may never be used.
  for (const auto& [handle, node] : executable.nodes) {
    if (node->kernel && executable.knows_its_copies && !executable.once_disabled.contains(handle))
      plan.uses.Add(*node->kernel);
  }
  const bool has_nested = std::ranges::any_of(
      executable.nodes, [](const auto& node) { return !node.second->nested.empty(); });
  if (executable.orders_unseen || has_nested)
    plan.uses.may_tell_host = plan.uses.may_wait_unseen = true;
  std::vector<Work> works;
  for (const NodeRecord* node : kernels) {
    works.push_back(*node->kernel);
    plan.worst = std::max(plan.worst, node->coverage.level);
    ++plan.coverage[node->coverage];
    if (node->checks) plan.checks.push_back(node->checks);
  }
  plan.kernels = std::make_shared<const std::vector<Work>>(std::move(works));
  return plan;
}

bool OrdersUnseen(CUgraph graph) {
  size_t count = 0;
  if (CUDAGUARD_DRIVER(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS) return true;
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) CUDAGUARD_DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count);
  return std::ranges::any_of(nodes, [](CUgraphNode node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_HOST;
    CUDAGUARD_DRIVER(cuGraphNodeGetType)(node, &type);
    return type > CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_EMPTY &&
           type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE;
  });
}

Node Share(NodeRecord record) { return std::make_shared<const NodeRecord>(std::move(record)); }

}  // namespace

CUresult MakeKernelNode(LaunchCall call, CUcontext context, NodeRecord& node,
                        ForwardLaunch forward) {
  call.stream = nullptr;
  call.is_device_updatable |= node.is_device_updatable;
  KernelWork kernel(call, *ContextState::Of(context), nullptr, /*hooked=*/true);
  node.kernel = kernel.work();
  node.coverage = kernel.coverage();
  node.checks = kernel.node_checks();
  return forward(kernel.parameters(), kernel.extra());
}

NodeRecord CopyNode(const CheckedOperands& operands) {
  CopyOperands plain;
  for (const CheckedOperand& checked : operands) plain.push_back(checked.operand);
  NodeRecord node{.copied = operands, .copy = WorkOf({.api = "copy"}, plain)};
  node.copy.stack = CaptureStack();
  return node;
}

NodeRecord ChildGraphNode(CUgraph child) {
  const auto node = std::make_shared<NodeRecord>();
  node->bodies = {child};
  return WithRegistry([&](Registry& registry) { return *registry.Frozen(node); });
}

void AddNode(CUgraph graph, CUgraphNode node, NodeRecord record) {
  WithRegistry([&](Registry& registry) { registry.Put(graph, node, Share(std::move(record))); });
}

void AddCapturedNode(CUstream stream, NodeRecord record) {
  const CapturedNode captured = LastCapturedNode(stream);
  // An empty copy makes no node, and must not pass for the one before it.
  if (!record.kernel && !record.memory && record.copied.empty()) return;
  AddNode(captured.graph, captured.node, std::move(record));
}

void ReplaceNode(CUgraphNode node, NodeRecord record) {
  // A node of unknown origin is kept under the null graph, for its checks must outlive it.
  WithRegistry([&](Registry& registry) {
    registry.Put(registry.owners[node], node, Share(std::move(record)));
  });
}

void RemoveNode(CUgraphNode node) {
  WithRegistry([&](Registry& registry) {
    if (const auto owner = registry.owners.extract(node))
      registry.graphs[owner.mapped()].erase(node);
  });
}

bool IsDeviceUpdatable(CUgraphNode node) {
  return WithRegistry([&](Registry& registry) {
    const auto owner = registry.owners.find(node);
    if (owner == registry.owners.end()) return false;
    const std::optional<Work>& kernel = registry.graphs[owner->second].at(node)->kernel;
    return kernel && kernel->is_device_updatable;
  });
}

void ClearGraph(CUgraph graph) {
  WithRegistry([&](Registry& registry) { registry.Clear(graph); });
}

void CloneGraph(CUgraph original, CUgraph clone) {
  WithRegistry([&](Registry& registry) {
    registry.Clear(clone);
    for (const auto& [handle, node] : registry.FrozenNodes(original)) {
      CUgraphNode twin = nullptr;
      if (CUDAGUARD_DRIVER(cuGraphNodeFindInClone)(&twin, handle, clone) == CUDA_SUCCESS)
        registry.Put(clone, twin, node);
    }
  });
}

void SetExecutable(CUgraphExec executable, CUgraph graph) {
  const bool orders_unseen = OrdersUnseen(graph);
  WithRegistry([&](Registry& registry) {
    Executable& state = registry.executables[executable];
    // An update leaves disabled nodes disabled, under handles that we can no longer match.
    state = {.nodes = registry.FrozenNodes(graph),
             .once_disabled = state.once_disabled,
             .knows_its_copies = state.once_disabled.empty(),
             .orders_unseen = orders_unseen};
    ++executables_version;
  });
}

void ReplaceExecutableNode(CUgraphExec executable, CUgraphNode node, NodeRecord record) {
  ChangeExecutable(executable, node,
                   [&](Executable& state) { state.nodes[node] = Share(std::move(record)); });
}

void NoteNodeDisabled(CUgraphExec executable, CUgraphNode node) {
  ChangeExecutable(executable, node, [&](Executable& state) { state.once_disabled.insert(node); });
}

void DestroyExecutable(CUgraphExec executable) {
  WithRegistry([&](Registry& registry) {
    registry.executables.erase(executable);
    ++executables_version;
  });
}

std::shared_ptr<const ReplayPlan> PlanOf(CUgraphExec executable) {
  auto& known_plans = PerThread<VersionedCache<CUgraphExec, std::weak_ptr<const ReplayPlan>>>();
  known_plans.Advance(executables_version);
  if (const auto* known = known_plans.Find(executable)) {
    if (auto plan = known->lock()) return plan;
  }
  auto plan = WithRegistry([&](Registry& registry) -> std::shared_ptr<const ReplayPlan> {
    const auto known = registry.executables.find(executable);
    if (known == registry.executables.end()) return nullptr;
    Executable& state = known->second;
    if (state.plan == nullptr) state.plan = std::make_shared<const ReplayPlan>(MakePlan(state));
    return state.plan;
  });
  known_plans.Put(executable, plan);
  return plan;
}

bool CheckReplayedCopies(const ReplayPlan& plan, const char* api, StackId stack) {
  bool refused = false;
  for (const Node& node : plan.copies) {
    for (const CheckedOperand& checked : node->copied) {
      const CopyOperand& operand = checked.operand;
      // Pool blocks do not count: a framework replays on blocks that it freed during the capture.
      const std::optional<Allocation> now = Shadow().FindOuter(operand.address);
      if (!now || !now->freed()) continue;
      refused |= Outcome::kReported == Report({Kind::kUseAfterFree, stack, node->copy.stack}, [&] {
                   Finding finding = DescribeRange({RangeStatus::kFreed, *now}, operand.direction,
                                                   operand.address, ExtentBytes(operand), api,
                                                   operand.name(), stack);
                   finding.related_stacks.push_back(
                       {"the copy was put in the graph at", Symbolize(node->copy.stack).stack});
                   return finding;
                 });
    }
  }
  return !refused;
}

}  // namespace cudaguard
