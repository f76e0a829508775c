#include "shim/memory_hooks.h"

#include <bit>

#include "allocator/device_traits.h"
#include "base/align.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "calls/frees.h"
#include "calls/graphs.h"
#include "calls/mapped_memory.h"
#include "calls/poison.h"
#include "calls/races/pinned_sources.h"
#include "calls/synchronization.h"
#include "frameworks/pools.h"
#include "frameworks/split_pools.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

// After memory that the driver places, so that an overrun does not start in a valid neighbour.
constexpr uint64_t kRedzone = kStreamOrderedRedzone;

// Sets the margin that it could get.
CUresult AllocateWithMargin(uint64_t& margin, absl::FunctionRef<CUresult()> allocate) {
  const CUresult result = allocate();
  return result == CUDA_ERROR_OUT_OF_MEMORY && std::exchange(margin, 0) != 0 ? allocate() : result;
}

// Whether the driver would allocate at all; if not, it gives the error or the null pointer.
bool CanAllocate(const void* result, uint64_t size) {
  return result != nullptr && size != 0 && size < UINT64_MAX / 2 && !HasFaulted() &&
         CurrentContext() != nullptr;
}

CUresult AllocateGuarded(const Call& call, CUdeviceptr* address, uint64_t size) {
  if (const CUresult refusal = CheckCaptureAllowsAllocation()) return refusal;
  Allocation allocation = NewAllocation(0, size, MemoryKind::kDevice, call.api);
  if (const CUresult fault = CompleteFreesFor(allocation)) return fault;
  const CUresult result = AllocateDevice(allocation);
  if (result != CUDA_SUCCESS) return result;
  *address = allocation.address;
  if (!allocation.of_library) Poison(allocation.address, size, nullptr);
  NoticeDeviceMemory(allocation.stack);
  return result;
}

template <typename Pointer, typename... Flags>
CUresult AllocateWithRedzone(const Call& call, MemoryKind kind, Pointer* address, size_t size,
                             Flags... flags) {
  if (!CanAllocate(address, size)) return call.Forward(address, size, flags...);
  Allocation allocation = NewAllocation(0, size, kind, call.api);
  allocation.margin_after = kRedzone;
  const CUresult result = AllocateWithMargin(allocation.margin_after, [&] {
    return ForwardMakingRoom(call, address, size + allocation.margin_after, flags...);
  });
  if (result != CUDA_SUCCESS) return result;
  allocation.address = std::bit_cast<uint64_t>(*address);
  Shadow().Insert(allocation);
  return result;
}

template <typename... Pool>
CUresult AllocateInStream(const Call& call, CUdeviceptr* address, size_t size, CUstream stream,
                          Pool... pool) {
  const bool is_node = IsCapturing(call.Resolve(stream));
  uint64_t margin = is_node || !CanAllocate(address, size) || IsShareable(pool...) ? 0 : kRedzone;
  const CUresult result = AllocateWithMargin(
      margin, [&] { return ForwardMakingRoom(call, address, size + margin, pool..., stream); });
  if (result != CUDA_SUCCESS || size == 0) return result;
  stream = call.Resolve(stream);
  if (is_node) {
    AddCapturedNode(stream, {.memory = TrackGraphMemory(*address, size, call.api)});
  } else {
    TrackStreamOrdered(*address, size, margin, call.api, stream);
    Poison(*address, size, stream);
  }
  return result;
}

}  // namespace

CUresult MemAlloc(const Call& call, CUdeviceptr* address, size_t size) {
  return CanAllocate(address, size) ? AllocateGuarded(call, address, size)
                                    : call.Forward(address, size);
}

CUresult MemAllocPitch(const Call& call, CUdeviceptr* address, size_t* pitch, size_t width,
                       size_t height, unsigned element_size) {
  const bool valid =
      pitch != nullptr && (element_size == 4 || element_size == 8 || element_size == 16) &&
      width <= INT32_MAX && height <= UINT32_MAX && CanAllocate(address, width * height);
  if (!valid) return call.Forward(address, pitch, width, height, element_size);
  *pitch = RoundUp(width, TraitsOf(CurrentDevice()).native_alignment);
  return AllocateGuarded(call, address, *pitch * height);
}

CUresult MemAllocManaged(const Call& call, CUdeviceptr* address, size_t size, unsigned flags) {
  return AllocateWithRedzone(call, MemoryKind::kManaged, address, size, flags);
}

CUresult MemAllocHost(const Call& call, void** address, size_t size) {
  return AllocateWithRedzone(call, MemoryKind::kPinned, address, size);
}

CUresult MemHostAlloc(const Call& call, void** address, size_t size, unsigned flags) {
  return AllocateWithRedzone(call, MemoryKind::kPinned, address, size, flags);
}

CUresult MemHostRegister(const Call& call, void* address, size_t size, unsigned flags) {
  const CUresult result = call.Forward(address, size, flags);
  if (result == CUDA_SUCCESS) {
    Shadow().Insert(NewAllocation(reinterpret_cast<uint64_t>(address), size,
                                  MemoryKind::kRegistered, call.api));
  }
  return result;
}

CUresult MemHostUnregister(const Call& call, void* address) {
  const std::optional<Allocation> found = Shadow().FindOuter(reinterpret_cast<uint64_t>(address));
  if (found) CheckNoCopyInFlight(*found, call.api, CaptureStack());
  const CUresult result = call.Forward(address);
  if (result == CUDA_SUCCESS && found) Shadow().Erase(*found);
  return result;
}

CUresult MemAllocAsync(const Call& call, CUdeviceptr* address, size_t size, CUstream stream) {
  return AllocateInStream(call, address, size, stream);
}

CUresult MemAllocFromPoolAsync(const Call& call, CUdeviceptr* address, size_t size,
                               CUmemoryPool pool, CUstream stream) {
  return AllocateInStream(call, address, size, stream, pool);
}

CUresult MemFree(const Call& call, CUdeviceptr address) {
  return Free({.address = address, .api = call.api, .expects_no_wait = WouldHaveGoneToPool},
              [&] { return call.Forward(address); });
}

CUresult MemFreeHost(const Call& call, void* address) {
  return Free(
      {.address = reinterpret_cast<uint64_t>(address), .api = call.api, .host_memory = true},
      [&] { return call.Forward(address); });
}

CUresult MemFreeAsync(const Call& call, CUdeviceptr address, CUstream stream) {
  return Free({.address = address, .api = call.api, .stream = call.Resolve(stream)},
              [&] { return call.Forward(address, stream); });
}

CUresult MemMap(const Call& call, CUdeviceptr address, size_t size, size_t offset,
                CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const CUresult result = call.Forward(address, size, offset, handle, flags);
  if (result != CUDA_SUCCESS) return result;
  TrackMapping(address, size, call.api);
  NoticeDeviceMemory(CaptureStack());
  return result;
}

CUresult MemUnmap(const Call& call, CUdeviceptr address, size_t size) {
  const CUresult result = call.Forward(address, size);
  if (result == CUDA_SUCCESS) TrackUnmapping(address, size);
  return result;
}

CUresult MemAddressFree(const Call& call, CUdeviceptr address, size_t size) {
  TrackAddressFree(address, size);
  return call.Forward(address, size);
}

CUresult MemPoolGetAttribute(const Call& call, CUmemoryPool pool, CUmemPool_attribute attribute,
                             void* value) {
  const CUresult result = call.Forward(pool, attribute, value);
  const bool at_peak = attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  if (result == CUDA_SUCCESS && (at_peak || attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)) {
    uint64_t& used = *static_cast<uint64_t*>(value);
    if (const uint64_t ours = RedzoneBytesIn(pool, at_peak); ours < used) used -= ours;
  }
  return result;
}

CUresult MemPoolCreate(const Call& call, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const CUresult result = call.Forward(pool, properties);
  if (result == CUDA_SUCCESS) NotePool(*pool, properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE);
  return result;
}

CUresult MemPoolExportPointer(const Call& call, CUmemPoolPtrExportData* handle,
                              CUdeviceptr address) {
  Shadow().NoteExported(address);
  return call.Forward(handle, address);
}

CUresult MemPoolImportPointer(const Call& call, CUdeviceptr* address, CUmemoryPool pool,
                              CUmemPoolPtrExportData* handle) {
  const CUresult result = call.Forward(address, pool, handle);
  size_t size = 0;
  // Unlike cuMemGetAddressRange, this needs no context.
  if (result == CUDA_SUCCESS &&
      CUDAGUARD_DRIVER(cuPointerGetAttribute)(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, *address) ==
          CUDA_SUCCESS) {
    Allocation allocation = NewAllocation(*address, size, MemoryKind::kImported, call.api);
    allocation.context = nullptr;  // Like its pool, it outlives contexts.
    Shadow().Insert(allocation);
  }
  return result;
}

CUresult MemGetInfo(const Call& call, size_t* free, size_t* total) {
  if (GetOptions().pools == PoolMode::kSplit) CompleteAllFrees();
  CompleteFinishedFrees();
  const CUresult result = call.Forward(free, total);
  CUdevice device = 0;
  if (result == CUDA_SUCCESS && free != nullptr &&
      CUDAGUARD_DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS) {
    *free = FreeBytesForProgram(device, *free);
  }
  return result;
}

}  // namespace cudaguard
