// Copies and memsets.
#include <cstring>

#include "tests/stand_in/driver_state.h"

using namespace stand_in;

namespace {

void* At(uint64_t address) { return reinterpret_cast<void*>(address); }

bool IsDeviceMemory(uint64_t address, uint64_t bytes) {
  return bytes == 0 || FindRange(address, bytes) != nullptr;
}

// An ordinary copy serves only those mappings that the current device may access.
bool IsOutOfReach(uint64_t address) {
  const auto* found = FindRange(address);
  return found != nullptr && found->second.is_mapping &&
         !found->second.accessible.contains(Current()->device);
}

CUresult Move(void* to, const void* from, size_t bytes, CUstream stream) {
  return Enqueue(stream, [=] { std::memmove(to, from, bytes); });
}

CUresult ThenWait(CUresult result) {
  const std::lock_guard lock(Driver().mutex);
  return result == CUDA_SUCCESS ? Wait() : result;
}

}  // namespace

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  STAND_IN_ENTER();
  return IsDeviceMemory(to, bytes) ? Move(At(to), from, bytes, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  STAND_IN_ENTER();
  return IsDeviceMemory(from, bytes) ? Move(to, At(from), bytes, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, size_t bytes, CUstream stream) {
  STAND_IN_ENTER();
  if (!IsDeviceMemory(to, bytes) || !IsDeviceMemory(from, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return Move(At(to), At(from), bytes, stream);
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* copy, CUstream stream) {
  STAND_IN_ENTER();
  for (size_t z = 0; z < copy->Depth; ++z) {
    for (size_t y = 0; y < copy->Height; ++y) {
      const CUresult result = cuMemcpyPeerAsync(
          copy->dstDevice + (z * copy->dstHeight + y) * copy->dstPitch, copy->dstContext,
          copy->srcDevice + (z * copy->srcHeight + y) * copy->srcPitch, copy->srcContext,
          copy->WidthInBytes, stream);
      if (result != CUDA_SUCCESS) return result;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  STAND_IN_ENTER();
  if (IsOutOfReach(to) || IsOutOfReach(from)) return CUDA_ERROR_INVALID_VALUE;
  return cuMemcpyPeerAsync(to, nullptr, from, nullptr, bytes, stream);
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* bytes, size_t count,
                            CUmemcpyAttributes* /*attributes*/, size_t* /*starts*/,
                            size_t /*attribute_count*/, CUstream stream) {
  for (size_t i = 0; i < count; ++i) {
    if (const CUresult result = cuMemcpyDtoDAsync(to[i], from[i], bytes[i], stream)) return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                              size_t /*count*/, const CUDA_MEMCPY3D* copy, CUcontext /*context*/) {
  STAND_IN_ENTER();
  if (IsOutOfReach(copy->srcDevice) || IsOutOfReach(copy->dstDevice))
    return CUDA_ERROR_INVALID_VALUE;
  *node = graph->nodes.emplace_back(new CUgraphNode_st{
      [row = *copy] { std::memmove(At(row.dstDevice), At(row.srcDevice), row.WidthInBytes); }});
  return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  STAND_IN_ENTER();
  if (IsOutOfReach(copy->srcDevice) || IsOutOfReach(copy->dstDevice))
    return CUDA_ERROR_INVALID_VALUE;
  const auto* from = static_cast<const char*>(
      copy->srcMemoryType == CU_MEMORYTYPE_HOST ? copy->srcHost : At(copy->srcDevice));
  auto* to = static_cast<char*>(copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost
                                                                          : At(copy->dstDevice));
  return Enqueue(stream, [=, shape = *copy] {
    for (size_t row = 0; row < shape.Height; ++row) {
      std::memcpy(to + (shape.dstY + row) * shape.dstPitch + shape.dstXInBytes,
                  from + (shape.srcY + row) * shape.srcPitch + shape.srcXInBytes,
                  shape.WidthInBytes);
    }
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  STAND_IN_ENTER();
  if (!IsDeviceMemory(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return Enqueue(stream, [=] { std::memset(At(to), value, bytes); });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return ThenWait(cuMemcpyHtoDAsync(to, from, bytes, nullptr));
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return ThenWait(cuMemcpyDtoHAsync(to, from, bytes, nullptr));
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, nullptr);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* copy) { return ThenWait(cuMemcpy2DAsync(copy, nullptr)); }

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
  return cuMemsetD8Async(to, value, bytes, nullptr);
}

CUresult cuTexObjectCreate(CUtexObject* texture, const CUDA_RESOURCE_DESC* /*resource*/,
                           const CUDA_TEXTURE_DESC* /*sampling*/,
                           const CUDA_RESOURCE_VIEW_DESC* /*view*/) {
  STAND_IN_ENTER();
  *texture = 1;
  return CUDA_SUCCESS;
}
