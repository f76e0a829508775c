// Handlers that capture, build, instantiate and update graphs.
#pragma once

#include <cuda.h>

#include "shim/hook.h"
#include "shim/memory_hooks.h"
#include "shim/node_parameters.h"
#include "timeline/captures.h"

namespace cudaguard {

CUresult StreamEndCapture(const Call& call, CUstream stream, CUgraph* graph);
CUresult GraphCreate(const Call& call, CUgraph* graph, unsigned flags);
CUresult GraphClone(const Call& call, CUgraph* clone, CUgraph original);
CUresult GraphDestroy(const Call& call, CUgraph graph);
CUresult GraphDestroyNode(const Call& call, CUgraphNode node);
CUresult GraphNodeSetEnabled(const Call& call, CUgraphExec executable, CUgraphNode node,
                             unsigned enabled);
CUresult GraphKernelNodeSetAttribute(const Call& call, CUgraphNode node,
                                     CUkernelNodeAttrID attribute,
                                     const CUkernelNodeAttrValue* value);
CUresult GraphExecDestroy(const Call& call, CUgraphExec executable);

template <typename... Rest>
CUresult StreamBeginCaptureToGraph(const Call& call, CUstream stream, Rest... rest) {
  return BeginCapture([&] { return call.Forward(stream, rest...); });
}

template <typename... Mode>
CUresult StreamBeginCapture(const Call& call, CUstream stream, Mode... mode) {
  const CUresult result = StreamBeginCaptureToGraph(call, stream, mode...);
  if (result == CUDA_SUCCESS) ClearGraph(LastCapturedNode(call.Resolve(stream)).graph);
  return result;
}

template <typename Parameters, typename... Context>
CUresult GraphAddNode(const Call& call, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                      size_t count, Parameters parameters, Context... context) {
  return ForwardNode(
      call.api, parameters,
      [&](Parameters passed) {
        return call.Forward(node, graph, after, count, passed, context...);
      },
      [&](NodeRecord record) { AddNode(graph, *node, std::move(record)); });
}

CUresult GraphAddNodeWithEdges(const Call& call, CUgraphNode* node, CUgraph graph,
                               const CUgraphNode* after, const CUgraphEdgeData* edges, size_t count,
                               CUgraphNodeParams* parameters);

template <typename Parameters>
CUresult GraphNodeSetParams(const Call& call, CUgraphNode node, Parameters parameters) {
  return ForwardNode(
      call.api, parameters, [&](Parameters passed) { return call.Forward(node, passed); },
      [&](NodeRecord record) { ReplaceNode(node, std::move(record)); }, IsDeviceUpdatable(node));
}

template <typename... Rest>
CUresult GraphInstantiate(const Call& call, CUgraphExec* executable, CUgraph graph, Rest... rest) {
  const CUresult result = ForwardMakingRoom(call, executable, graph, rest...);
  if (result == CUDA_SUCCESS) SetExecutable(*executable, graph);
  return result;
}

template <typename... Rest>
CUresult GraphExecUpdate(const Call& call, CUgraphExec executable, CUgraph graph, Rest... rest) {
  const CUresult result = call.Forward(executable, graph, rest...);
  if (result == CUDA_SUCCESS) SetExecutable(executable, graph);
  return result;
}

template <typename Parameters, typename... Context>
CUresult GraphExecNodeSetParams(const Call& call, CUgraphExec executable, CUgraphNode node,
                                Parameters parameters, Context... context) {
  return ForwardNode(
      call.api, parameters,
      [&](Parameters passed) { return call.Forward(executable, node, passed, context...); },
      [&](NodeRecord record) { ReplaceExecutableNode(executable, node, std::move(record)); },
      IsDeviceUpdatable(node));
}

}  // namespace cudaguard
