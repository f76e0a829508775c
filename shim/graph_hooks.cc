#include "shim/graph_hooks.h"

#include "frameworks/private_pools.h"

namespace cudaguard {

CUresult StreamEndCapture(const Call& call, CUstream stream, CUgraph* graph) {
  const CUresult result =
      EndCapture(call.Resolve(stream), [&] { return call.Forward(stream, graph); });
  NoticeCaptureEnded();
  return result;
}

CUresult GraphCreate(const Call& call, CUgraph* graph, unsigned flags) {
  const CUresult result = call.Forward(graph, flags);
  if (result == CUDA_SUCCESS) ClearGraph(*graph);
  return result;
}

CUresult GraphClone(const Call& call, CUgraph* clone, CUgraph original) {
  const CUresult result = call.Forward(clone, original);
  if (result == CUDA_SUCCESS) CloneGraph(original, *clone);
  return result;
}

CUresult GraphDestroy(const Call& call, CUgraph graph) {
  if (graph != nullptr) ClearGraph(graph);
  return call.Forward(graph);
}

CUresult GraphDestroyNode(const Call& call, CUgraphNode node) {
  const CUresult result = call.Forward(node);
  if (result == CUDA_SUCCESS) RemoveNode(node);
  return result;
}

CUresult GraphAddNodeWithEdges(const Call& call, CUgraphNode* node, CUgraph graph,
                               const CUgraphNode* after, const CUgraphEdgeData* edges, size_t count,
                               CUgraphNodeParams* parameters) {
  return ForwardNode(
      call.api, parameters,
      [&](CUgraphNodeParams* passed) {
        return call.Forward(node, graph, after, edges, count, passed);
      },
      [&](NodeRecord record) { AddNode(graph, *node, std::move(record)); });
}

CUresult GraphNodeSetEnabled(const Call& call, CUgraphExec executable, CUgraphNode node,
                             unsigned enabled) {
  const CUresult result = call.Forward(executable, node, enabled);
  if (result == CUDA_SUCCESS && enabled == 0) NoteNodeDisabled(executable, node);
  return result;
}

// The node is made anew, without the bounds of the arguments that it has now.
CUresult GraphKernelNodeSetAttribute(const Call& call, CUgraphNode node,
                                     CUkernelNodeAttrID attribute,
                                     const CUkernelNodeAttrValue* value) {
  CUDA_KERNEL_NODE_PARAMS present{};
  if (attribute == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value != nullptr &&
      value->deviceUpdatableKernelNode.deviceUpdatable != 0 &&
      CUDAGUARD_DRIVER(cuGraphKernelNodeGetParams)(node, &present) == CUDA_SUCCESS) {
    ForwardNode(
        call.api, &std::as_const(present),
        [&](const CUDA_KERNEL_NODE_PARAMS* passed) {
          return CUDAGUARD_DRIVER(cuGraphKernelNodeSetParams)(node, passed);
        },
        [&](NodeRecord record) { ReplaceNode(node, std::move(record)); },
        /*is_device_updatable=*/true);
  }
  return call.Forward(node, attribute, value);
}

CUresult GraphExecDestroy(const Call& call, CUgraphExec executable) {
  DestroyExecutable(executable);
  return call.Forward(executable);
}

}  // namespace cudaguard
