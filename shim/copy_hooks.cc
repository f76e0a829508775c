#include "shim/copy_hooks.h"

#include "base/driver.h"

namespace cudaguard {
namespace {

CopyOperands OperandsOf(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    return {Linear(Direction::kRead, resource.res.linear.devPtr, resource.res.linear.sizeInBytes,
                   true)};
  }
  if (resource.resType != CU_RESOURCE_TYPE_PITCH2D) return {};
  // A channel has at least one byte, which is enough to find a row too many.
  const auto& image = resource.res.pitch2D;
  return {{Direction::kRead, image.devPtr, image.width, image.numChannels, image.height,
           image.pitchInBytes}};
}

}  // namespace

CUresult TexObjectCreate(const Call& call, CUtexObject* texture, const CUDA_RESOURCE_DESC* resource,
                         const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  if (resource != nullptr && !CheckOperands(call.api, OperandsOf(*resource)))
    return CUDA_ERROR_INVALID_VALUE;
  return call.Forward(texture, resource, sampling, view);
}

}  // namespace cudaguard
