// Decodes each form in which the driver takes a graph node's parameters. An overload checks them,
// hands them to `forward`, perhaps as a changed copy, and describes the node in `node`.
#pragma once

#include <cuda.h>

#include <cstring>
#include <utility>

#include "base/driver/driver.h"
#include "calls/graphs.h"
#include "calls/mapped_memory.h"
#include "calls/peer_copies.h"
#include "shim/copy_hooks.h"
#include "shim/driver_types.h"

namespace cudaguard {

template <typename Kernel, typename Forward>
requires requires(Kernel kernel) { kernel.kernelParams; }
CUresult DecodeNode(const char* api, const Kernel* parameters, NodeRecord& node, Forward forward) {
  Kernel kernel = *parameters;
  LaunchCall call{.api = api,
                  .function = kernel.func,
                  .shape = {{kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
                            {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
                            kernel.sharedMemBytes},
                  .parameters = kernel.kernelParams,
                  .extra = kernel.extra};
  CUcontext context = CurrentContext();
  if constexpr (requires { kernel.kern; }) {
    if (kernel.func == nullptr) {
      call.function = reinterpret_cast<CUfunction>(kernel.kern);
      if (kernel.ctx != nullptr) context = kernel.ctx;
    }
  }
  if (call.function == nullptr) return forward(parameters);
  return MakeKernelNode(call, context, node, [&](void** arguments, void** extra) {
    kernel.kernelParams = arguments;
    kernel.extra = extra;
    return forward(&kernel);
  });
}

template <typename Shape, typename Forward>
requires requires(Shape shape) { OperandsOf(shape); }
CUresult DecodeNode(const char* api, const Shape* parameters, NodeRecord& node, Forward forward) {
  const std::optional<CheckedOperands> operands = CheckOperands(api, OperandsOf(*parameters));
  if (!operands) return CUDA_ERROR_INVALID_VALUE;
  AdviseOnPeerCopies(*operands);  // Now, as a refusal may come only with the launch.
  node = CopyNode(*operands);
  return forward(parameters);
}

template <typename Forward>
CUresult DecodeNode(const char* /*api*/, CUgraph child, NodeRecord& node, Forward forward) {
  node = ChildGraphNode(child);
  return forward(child);
}

template <typename Memory, typename Forward>
requires requires(Memory memory) { memory.poolProps; }
CUresult DecodeNode(const char* api, Memory* parameters, NodeRecord& node, Forward forward) {
  const CUresult result = forward(parameters);
  if (result == CUDA_SUCCESS)
    node.memory = TrackGraphMemory(parameters->dptr, parameters->bytesize, api);
  return result;
}

template <typename Forward>
CUresult DecodeNode(const char* api, CUgraphNodeParams* parameters, NodeRecord& node,
                    Forward forward) {
  const auto unchanged = [&](auto /*part*/) { return forward(parameters); };
  if (static_cast<int>(parameters->type) == kBatchCopyNode) {
    BatchCopyNode batch{};
    std::memcpy(&batch, &parameters->kernel, sizeof(batch));
    const std::optional<CheckedOperands> operands =
        CheckOperands(api, OperandsOfBatch(batch.to, batch.from, batch.bytes, batch.count));
    if (!operands) return CUDA_ERROR_INVALID_VALUE;
    node = CopyNode(*operands);
    return forward(parameters);
  }
  switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return DecodeNode(api, &std::as_const(parameters->kernel), node, [&](const auto* kernel) {
        CUgraphNodeParams changed = *parameters;
        changed.kernel = *kernel;
        return forward(&changed);
      });
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return DecodeNode(api, &std::as_const(parameters->memcpy.copyParams), node, unchanged);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return DecodeNode(api, &std::as_const(parameters->memset), node, unchanged);
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return DecodeNode(api, parameters->graph.graph, node, unchanged);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return DecodeNode(api, &parameters->alloc, node, unchanged);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: {
      const CUresult result = forward(parameters);
      const CUDA_CONDITIONAL_NODE_PARAMS& made = parameters->conditional;
      if (result == CUDA_SUCCESS)
        node.bodies.assign(made.phGraph_out, made.phGraph_out + made.size);
      return result;
    }
    default:
      return forward(parameters);
  }
}

// Decodes and forwards, and on success gives the description to `store`.
template <typename Parameters, typename Forward, typename Store>
CUresult ForwardNode(const char* api, Parameters parameters, Forward forward, Store store,
                     bool is_device_updatable = false) {
  if (parameters == nullptr) return forward(parameters);
  NodeRecord node{.is_device_updatable = is_device_updatable};
  const CUresult result = DecodeNode(api, parameters, node, forward);
  if (result == CUDA_SUCCESS) store(std::move(node));
  return result;
}

}  // namespace cudaguard
