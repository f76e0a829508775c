// Handlers that make our memory answer questions as the driver's own would, and share it.
#pragma once

#include <cuda.h>

#include "calls/managed_ranges.h"
#include "shim/hook.h"

namespace cudaguard {

CUresult MemGetAddressRange(const Call& call, CUdeviceptr* base, size_t* size, CUdeviceptr address);
CUresult PointerGetAttribute(const Call& call, void* data, CUpointer_attribute attribute,
                             CUdeviceptr address);
CUresult PointerGetAttributes(const Call& call, unsigned count, CUpointer_attribute* attributes,
                              void** data, CUdeviceptr address);
CUresult PointerSetAttribute(const Call& call, const void* value, CUpointer_attribute attribute,
                             CUdeviceptr address);
CUresult MemRetainAllocationHandle(const Call& call, CUmemGenericAllocationHandle* handle,
                                   void* address);
CUresult StreamAttachMemAsync(const Call& call, CUstream stream, CUdeviceptr address, size_t length,
                              unsigned flags);

// Prefetches and advice.
template <typename... Rest>
CUresult ManagedRangeCall(const Call& call, CUdeviceptr address, size_t bytes, Rest... rest) {
  if (!CheckManagedRange(call.api, address, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return call.Forward(address, bytes, rest...);
}

CUresult IpcGetMemHandle(const Call& call, CUipcMemHandle* handle, CUdeviceptr address);
CUresult IpcOpenMemHandle(const Call& call, CUdeviceptr* address, CUipcMemHandle handle,
                          unsigned flags);
CUresult IpcCloseMemHandle(const Call& call, CUdeviceptr address);

}  // namespace cudaguard
