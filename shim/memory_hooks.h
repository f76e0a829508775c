// Handlers that allocate, free, map and unmap.
#pragma once

#include <cuda.h>

#include "allocator/allocator.h"
#include "calls/deferred_frees.h"
#include "calls/stream_ordered.h"
#include "shim/hook.h"

namespace cudaguard {

CUresult MemAlloc(const Call& call, CUdeviceptr* address, size_t size);
CUresult MemAllocPitch(const Call& call, CUdeviceptr* address, size_t* pitch, size_t width,
                       size_t height, unsigned element_size);
CUresult MemAllocManaged(const Call& call, CUdeviceptr* address, size_t size, unsigned flags);
CUresult MemAllocHost(const Call& call, void** address, size_t size);
CUresult MemHostAlloc(const Call& call, void** address, size_t size, unsigned flags);
CUresult MemHostRegister(const Call& call, void* address, size_t size, unsigned flags);
CUresult MemHostUnregister(const Call& call, void* address);
CUresult MemAllocAsync(const Call& call, CUdeviceptr* address, size_t size, CUstream stream);
CUresult MemAllocFromPoolAsync(const Call& call, CUdeviceptr* address, size_t size,
                               CUmemoryPool pool, CUstream stream);
CUresult MemFree(const Call& call, CUdeviceptr address);
CUresult MemFreeHost(const Call& call, void* address);
CUresult MemFreeAsync(const Call& call, CUdeviceptr address, CUstream stream);
CUresult MemMap(const Call& call, CUdeviceptr address, size_t size, size_t offset,
                CUmemGenericAllocationHandle handle, unsigned long long flags);
CUresult MemUnmap(const Call& call, CUdeviceptr address, size_t size);
CUresult MemAddressFree(const Call& call, CUdeviceptr address, size_t size);
CUresult MemPoolGetAttribute(const Call& call, CUmemoryPool pool, CUmemPool_attribute attribute,
                             void* value);
CUresult MemPoolCreate(const Call& call, CUmemoryPool* pool, const CUmemPoolProps* properties);
CUresult MemPoolExportPointer(const Call& call, CUmemPoolPtrExportData* handle,
                              CUdeviceptr address);
CUresult MemPoolImportPointer(const Call& call, CUdeviceptr* address, CUmemoryPool pool,
                              CUmemPoolPtrExportData* handle);
CUresult MemGetInfo(const Call& call, size_t* free, size_t* total);

// For a call that takes device memory: our quarantine must not be why it fails.
template <typename... Args>
CUresult ForwardMakingRoom(const Call& call, Args... args) {
  const CUresult result = call.Forward(args...);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  const bool completed = CompleteAllFrees();
  return EmptyQuarantine() || completed ? call.Forward(args...) : result;
}

template <typename... Args>
CUresult ShrinkPool(const Call& call, Args... args) {
  ForgetFreedStreamOrdered();
  return call.Forward(args...);
}

}  // namespace cudaguard
