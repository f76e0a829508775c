#include "shim/launch_hooks.h"

#include "calls/launches.h"
#include "shim/memory_hooks.h"

namespace cudaguard {

CUresult LaunchKernel(const Call& call, CUfunction function, unsigned grid_x, unsigned grid_y,
                      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                      unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
  return Launch({call.api,
                 function,
                 {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
                 call.Resolve(stream),
                 parameters,
                 extra},
                [&](void** new_parameters, void** new_extra) {
                  return ForwardMakingRoom(call, function, grid_x, grid_y, grid_z, block_x, block_y,
                                           block_z, shared_bytes, stream, new_parameters,
                                           new_extra);
                });
}

CUresult LaunchCooperativeKernel(const Call& call, CUfunction function, unsigned grid_x,
                                 unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 CUstream stream, void** parameters) {
  return Launch({call.api,
                 function,
                 {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
                 call.Resolve(stream),
                 parameters},
                [&](void** new_parameters, void** /*extra*/) {
                  return ForwardMakingRoom(call, function, grid_x, grid_y, grid_z, block_x, block_y,
                                           block_z, shared_bytes, stream, new_parameters);
                });
}

CUresult LaunchKernelEx(const Call& call, const CUlaunchConfig* config, CUfunction function,
                        void** parameters, void** extra) {
  const auto forward = [&](void** new_parameters, void** new_extra) {
    return ForwardMakingRoom(call, config, function, new_parameters, new_extra);
  };
  if (config == nullptr) return forward(parameters, extra);
  return Launch(
      DecodeLaunch(call.api, *config, call.Resolve(config->hStream), function, parameters, extra),
      forward);
}

CUresult GraphLaunch(const Call& call, CUgraphExec graph, CUstream stream) {
  return Replay(graph, call.Resolve(stream), call.api,
                [&] { return ForwardMakingRoom(call, graph, stream); });
}

}  // namespace cudaguard
