#include "shim/pointer_hooks.h"

#include <cstring>
#include <mutex>
#include <set>

#include "allocator/ipc.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/synchronization.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

// Never valid, so the driver gives its own answer for an unknown pointer.
constexpr CUdeviceptr kUnknownAddress = 8;
// Above any id of the driver's own.
constexpr uint64_t kBufferIdBase = uint64_t{1} << 48;

struct Query {
  CUdeviceptr address;             // What to ask the driver about.
  std::optional<Allocation> ours;  // Set if its answers need correcting.

  bool guarded() const { return ours && ours->tier != Tier::kNative; }
};

Query QueryFor(CUdeviceptr address) {
  const std::optional<Allocation> found = Shadow().FindOuter(address);
  if (!found || (found->margin_after == 0 && !found->freed())) return {address};
  // The driver knows best whether a free in a stream has happened yet.
  if (found->kind == MemoryKind::kStreamOrdered && found->freed()) return {address};
  if (found->freed() || !found->Holds(address, 1)) return {kUnknownAddress};
  return {address, found};
}

// The guarded allocations for which the program has set SYNC_MEMOPS.
struct SynchronousBuffers {
  Mutex mutex{LockRank::kLeaf};
  std::set<Sequence> ids;
};

bool IsSynchronous(const Allocation& allocation) {
  auto& buffers = Immortal<SynchronousBuffers>();
  const std::lock_guard lock(buffers.mutex);
  return buffers.ids.contains(allocation.allocated_at);
}

void SetSynchronous(const Allocation& allocation, bool synchronous) {
  auto& buffers = Immortal<SynchronousBuffers>();
  const std::lock_guard lock(buffers.mutex);
  buffers.ids.erase(allocation.allocated_at);
  if (synchronous) buffers.ids.insert(allocation.allocated_at);
}

template <typename T>
void Answer(void* data, T value) {
  std::memcpy(data, &value, sizeof value);
}

void Correct(const Query& query, CUpointer_attribute attribute, void* data) {
  if (query.ours && attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
    Answer<size_t>(data, query.ours->size);
  if (!query.guarded()) return;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return Answer<CUdeviceptr>(data, query.ours->address);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return Answer(data, query.ours->context);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return Answer(data, kBufferIdBase + query.ours->allocated_at);
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return Answer(data, true);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return Answer(data, IsSynchronous(*query.ours));
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return Answer<unsigned>(data, CU_MEM_HANDLE_TYPE_NONE);
    default:
      return;
  }
}

}  // namespace

CUresult MemGetAddressRange(const Call& call, CUdeviceptr* base, size_t* size,
                            CUdeviceptr address) {
  const Query query = QueryFor(address);
  const CUresult result = call.Forward(base, size, query.address);
  if (result != CUDA_SUCCESS || !query.ours) return result;
  if (base != nullptr) *base = query.ours->address;
  if (size != nullptr) *size = query.ours->size;
  return result;
}

CUresult PointerGetAttribute(const Call& call, void* data, CUpointer_attribute attribute,
                             CUdeviceptr address) {
  const Query query = QueryFor(address);
  const CUresult result = call.Forward(data, attribute, query.address);
  if (result == CUDA_SUCCESS) Correct(query, attribute, data);
  return result;
}

CUresult PointerGetAttributes(const Call& call, unsigned count, CUpointer_attribute* attributes,
                              void** data, CUdeviceptr address) {
  const Query query = QueryFor(address);
  const CUresult result = call.Forward(count, attributes, data, query.address);
  for (unsigned index = 0; result == CUDA_SUCCESS && index < count; ++index) {
    Correct(query, attributes[index], data[index]);
    // The driver echoes an unknown address here.
    if (attributes[index] == CU_POINTER_ATTRIBUTE_HOST_POINTER &&
        *static_cast<CUdeviceptr*>(data[index]) == kUnknownAddress) {
      Answer(data[index], address);
    }
  }
  return result;
}

CUresult PointerSetAttribute(const Call& call, const void* value, CUpointer_attribute attribute,
                             CUdeviceptr address) {
  Shadow().NoteExported(address);  // A network card or a disk is about to use it.
  const Query query = QueryFor(address);
  if (!query.guarded() || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS || value == nullptr) {
    return call.Forward(value, attribute, query.address);
  }
  const bool synchronous = *static_cast<const bool*>(value);
  SetSynchronous(*query.ours, synchronous);
  // Mapped memory has this only as a flag of the whole context, which others may rely on once set.
  if (!synchronous) return CUDA_SUCCESS;
  const OwnCallScope scope(query.ours->context);
  unsigned flags = 0;
  CUDAGUARD_DRIVER(cuCtxGetFlags)(&flags);
  return CUDAGUARD_DRIVER(cuCtxSetFlags)((flags & ~CU_CTX_MAP_HOST) | CU_CTX_SYNC_MEMOPS);
}

CUresult MemRetainAllocationHandle(const Call& call, CUmemGenericAllocationHandle* handle,
                                   void* address) {
  // Success would tell NCCL that the program mapped the buffer itself.
  if (QueryFor(reinterpret_cast<CUdeviceptr>(address)).guarded()) return CUDA_ERROR_INVALID_VALUE;
  return call.Forward(handle, address);
}

CUresult StreamAttachMemAsync(const Call& call, CUstream stream, CUdeviceptr address, size_t length,
                              unsigned flags) {
  if (!CheckManagedRange(call.api, address, length)) return CUDA_ERROR_INVALID_VALUE;
  // The length must be the whole allocation's, and the driver counts our redzone in.
  const Query query = QueryFor(address);
  if (query.ours && length == query.ours->size) length += query.ours->margin_after;
  return call.Forward(stream, address, length, flags);
}

CUresult IpcGetMemHandle(const Call& call, CUipcMemHandle* handle, CUdeviceptr address) {
  Shadow().NoteExported(address);
  const Query query = QueryFor(address);
  const bool emulate =
      handle != nullptr && query.guarded() && query.ours->kind == MemoryKind::kDevice;
  return emulate ? ExportGuarded(*query.ours, handle) : call.Forward(handle, query.address);
}

CUresult IpcOpenMemHandle(const Call& call, CUdeviceptr* address, CUipcMemHandle handle,
                          unsigned flags) {
  const std::optional<CUresult> result =
      address != nullptr ? OpenGuarded(handle, call.api, address) : std::nullopt;
  if (result) return *result;
  const CUresult opened = call.Forward(address, handle, flags);
  CUdeviceptr base = 0;
  size_t size = 0;
  // The driver may round the size up, so a small overrun goes unseen.
  if (opened == CUDA_SUCCESS &&
      CUDAGUARD_DRIVER(cuMemGetAddressRange)(&base, &size, *address) == CUDA_SUCCESS) {
    Shadow().Insert(NewAllocation(base, size, MemoryKind::kImported, call.api));
  }
  return opened;
}

CUresult IpcCloseMemHandle(const Call& call, CUdeviceptr address) {
  const std::optional<CUresult> result =
      CloseGuarded(address, [] { return WaitForContext(CurrentContext()); });
  if (result) return *result;
  const std::optional<Allocation> found = Shadow().FindOuter(address);
  if (found && found->kind == MemoryKind::kImported) Shadow().Erase(*found);
  return call.Forward(address);
}

}  // namespace cudaguard
