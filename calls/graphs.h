// What we know of each graph's nodes, followed through capture, cloning, instantiation and
// updates, so that a replay can be checked and blamed. We add nothing to a graph. Thread-safe.
#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "calls/copies.h"
#include "calls/graph_uses.h"
#include "calls/kernel_work.h"
#include "calls/launches.h"

namespace cudaguard {

struct NodeRecord {
  Sequence made_at = NextSequence();
  bool is_device_updatable = false;  // Set before the rest is filled in.
  std::optional<Work> kernel;
  RunCoverage coverage;
  std::shared_ptr<NodeChecks> checks;
  CheckedOperands copied;
  Work copy;
  std::shared_ptr<const Allocation> memory;
  // A child graph's nodes when it was added.
  std::vector<std::shared_ptr<const NodeRecord>> nested;
  std::vector<CUgraph> bodies;  // Graphs inside it that may yet grow.
};

// Fills in `node` for the kernel that `forward` puts in a graph.
CUresult MakeKernelNode(LaunchCall call, CUcontext context, NodeRecord& node,
                        ForwardLaunch forward);
NodeRecord CopyNode(const CheckedOperands& operands);
NodeRecord ChildGraphNode(CUgraph child);

void AddNode(CUgraph graph, CUgraphNode node, NodeRecord record);
void AddCapturedNode(CUstream stream, NodeRecord record);
void ReplaceNode(CUgraphNode node, NodeRecord record);
void RemoveNode(CUgraphNode node);
bool IsDeviceUpdatable(CUgraphNode node);
// For a destroyed graph, and for a new one, whose handle may have been another's.
void ClearGraph(CUgraph graph);
void CloneGraph(CUgraph original, CUgraph clone);

// For instantiation and for an update from a whole graph.
void SetExecutable(CUgraphExec executable, CUgraph graph);
void ReplaceExecutableNode(CUgraphExec executable, CUgraphNode node, NodeRecord record);
// The node may be enabled again later, but we no longer count on it to run.
void NoteNodeDisabled(CUgraphExec executable, CUgraphNode node);
void DestroyExecutable(CUgraphExec executable);

struct ReplayPlan {
  std::shared_ptr<const std::vector<Work>> kernels;
  std::vector<std::shared_ptr<NodeChecks>> checks;
  std::map<RunCoverage, uint64_t> coverage;               // With the number of nodes.
  std::vector<std::shared_ptr<const NodeRecord>> copies;  // Those that run at every replay.
  GraphUses uses;
  Coverage worst = Coverage::kExact;
};

// Null for a graph that we did not see instantiated.
std::shared_ptr<const ReplayPlan> PlanOf(CUgraphExec executable);

// Reports copies and memsets whose memory was freed since they were put in the graph. Returns
// whether the replay may go ahead.
bool CheckReplayedCopies(const ReplayPlan& plan, const char* api, StackId stack);

}  // namespace cudaguard
