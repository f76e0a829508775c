// Allocation, virtual memory management and pointer queries.
#include <sys/mman.h>
#include <unistd.h>

#include "base/align.h"
#include "tests/stand_in/driver_state.h"

namespace stand_in {
namespace {

constexpr uint64_t kGranule = 2 << 20;

struct Pages {
  int descriptor;
  uint64_t counted_bytes;
  CUdevice device;
};

void* At(uint64_t address) { return reinterpret_cast<void*>(address); }

Pages& PagesOf(CUmemGenericAllocationHandle handle) { return *reinterpret_cast<Pages*>(handle); }

bool Charge(CUdevice device, uint64_t bytes) {
  uint64_t& used = Driver().used_bytes[device];
  if (bytes > TotalMemory() - used) return false;
  used += bytes;
  return true;
}

CUresult Allocate(void* result, uint64_t size, CUmemorytype type, CUcontext owner) {
  if (Current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (type == CU_MEMORYTYPE_DEVICE && !Charge(Current()->device, size))
    return CUDA_ERROR_OUT_OF_MEMORY;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *static_cast<void**>(result) = memory;
  Driver().ranges[reinterpret_cast<uint64_t>(memory)] = {size, owner, Current()->device, type};
  return CUDA_SUCCESS;
}

CUresult Free(uint64_t address, CUmemorytype type) {
  if (address == 0) return CUDA_SUCCESS;
  const auto found = Driver().ranges.find(address);
  if (found == Driver().ranges.end() || found->second.is_mapping || found->second.type != type)
    return CUDA_ERROR_INVALID_VALUE;
  const Range& range = found->second;
  if (range.owned) munmap(At(address), range.size);
  if (type == CU_MEMORYTYPE_DEVICE) Driver().used_bytes[range.device] -= range.size;
  Driver().ranges.erase(found);
  return CUDA_SUCCESS;
}

}  // namespace

const std::pair<const uint64_t, Range>* FindRange(uint64_t address, uint64_t bytes) {
  auto found = Driver().ranges.upper_bound(address);
  if (found == Driver().ranges.begin()) return nullptr;
  const auto& [begin, range] = *--found;
  const uint64_t end = begin + range.size;
  if (address >= end) return nullptr;
  return bytes <= end - address || FindRange(end, bytes - (end - address)) != nullptr ? &*found
                                                                                      : nullptr;
}

void FreeMemoryOf(CUcontext context) {
  for (const auto& [address, range] : std::map(Driver().ranges)) {
    if (range.context == context) Free(address, range.type);
  }
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  STAND_IN_ENTER();
  return Allocate(address, size, CU_MEMORYTYPE_DEVICE, Current());
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned /*element_size*/) {
  *pitch = cudaguard::RoundUp(width, 512);
  return cuMemAlloc(address, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  return cuMemAlloc(address, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream /*stream*/) {
  STAND_IN_ENTER();
  return Allocate(address, size, CU_MEMORYTYPE_DEVICE, nullptr);
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  STAND_IN_ENTER();
  return Allocate(address, size, CU_MEMORYTYPE_HOST, Current());
}

CUresult cuMemAllocHost(void** address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemFree(CUdeviceptr address) {
  STAND_IN_ENTER();
  return Wait() != CUDA_SUCCESS ? Wait() : Free(address, CU_MEMORYTYPE_DEVICE);
}

// A pool keeps its addresses, so the memory stays mapped.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  STAND_IN_ENTER();
  return Driver().ranges.contains(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeHost(void* address) {
  STAND_IN_ENTER();
  return Free(reinterpret_cast<uint64_t>(address), CU_MEMORYTYPE_HOST);
}

CUresult cuMemHostRegister(void* address, size_t size, unsigned /*flags*/) {
  STAND_IN_ENTER();
  Driver().ranges[reinterpret_cast<uint64_t>(address)] = {size, Current(), 0, CU_MEMORYTYPE_HOST,
                                                          false};
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* address) { return cuMemFreeHost(address); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  STAND_IN_ENTER();
  *address = reinterpret_cast<CUdeviceptr>(host);
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  STAND_IN_ENTER();
  *total = TotalMemory();
  *free = *total - Driver().used_bytes[Current()->device];
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t* granule, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*which*/) {
  STAND_IN_ENTER();
  *granule = kGranule;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/,
                             CUdeviceptr /*hint*/, unsigned long long /*flags*/) {
  STAND_IN_ENTER();
  void* range = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *address = reinterpret_cast<CUdeviceptr>(range);
  return range != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  STAND_IN_ENTER();
  munmap(At(address), size);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  STAND_IN_ENTER();
  if (size % kGranule != 0) return CUDA_ERROR_INVALID_VALUE;
  if (!Charge(properties->location.id, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  const int descriptor = memfd_create("stand-in", MFD_CLOEXEC);
  if (ftruncate(descriptor, static_cast<off_t>(size)) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = reinterpret_cast<uint64_t>(new Pages{descriptor, size, properties->location.id});
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  STAND_IN_ENTER();
  const Pages& pages = PagesOf(handle);
  Driver().used_bytes[pages.device] -= pages.counted_bytes;
  close(pages.descriptor);
  delete &pages;
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/,
                                      unsigned long long /*flags*/) {
  STAND_IN_ENTER();
  *static_cast<int*>(descriptor) = dup(PagesOf(handle).descriptor);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType /*type*/) {
  STAND_IN_ENTER();
  *handle = reinterpret_cast<uint64_t>(
      new Pages{dup(static_cast<int>(reinterpret_cast<intptr_t>(descriptor))), 0, 0});
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t /*offset*/,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  STAND_IN_ENTER();
  const Pages& pages = PagesOf(handle);
  if (mmap(At(address), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, pages.descriptor,
           0) == MAP_FAILED) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  Driver().ranges[address] = {.size = size, .device = pages.device, .is_mapping = true};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  STAND_IN_ENTER();
  auto& ranges = Driver().ranges;
  ranges.erase(ranges.lower_bound(address), ranges.lower_bound(address + size));
  mmap(At(address), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
       0);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* accesses,
                        size_t count) {
  STAND_IN_ENTER();
  auto& ranges = Driver().ranges;
  for (auto range = ranges.lower_bound(address); range != ranges.lower_bound(address + size);
       ++range) {
    for (const CUmemAccessDesc* access = accesses; access != accesses + count; ++access) {
      range->second.accessible.erase(access->location.id);
      if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
        range->second.accessible.insert(access->location.id);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  STAND_IN_ENTER();
  const auto* found = FindRange(address);
  if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
  if (base != nullptr) *base = found->first;
  if (size != nullptr) *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  STAND_IN_ENTER();
  const auto* found = FindRange(address);
  if (found == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    *static_cast<unsigned*>(data) = found->second.type;
  if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT)
    *static_cast<CUcontext*>(data) = found->second.context;
  return CUDA_SUCCESS;
}

// As on a GPU, legacy IPC refuses mapped memory. It does not offer any other kind.
CUresult cuIpcGetMemHandle(CUipcMemHandle* /*handle*/, CUdeviceptr /*address*/) {
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* /*address*/, CUipcMemHandle /*handle*/,
                            unsigned /*flags*/) {
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr /*address*/) { return CUDA_ERROR_INVALID_VALUE; }
