#include "frameworks/nvtx_memory.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMem.h>

#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "absl/container/btree_set.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "frameworks/blocks.h"

// NVTX leaves this type for the tool to define.
struct nvtxMemHeap_v1 {
  uint64_t address = 0;
  uint64_t size = 0;
  bool is_pool = false;  // Otherwise its regions only name the parts of one object.
};

namespace cudaguard {
namespace {

constexpr char kToolVariable[] = "NVTX_INJECTION64_PATH";

// A region's handle is its address.
struct LiveRegions {
  Mutex mutex{LockRank::kFrameworkPools};
  absl::btree_set<uint64_t> addresses;
};

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// The elements of a batch grow with NVTX's versions.
template <typename T>
const T& ElementAt(const void* elements, size_t stride, size_t index) {
  return *reinterpret_cast<const T*>(static_cast<const char*>(elements) + index * stride);
}

bool IsPool(nvtxMemHeapHandle_t heap) {
  return heap == nullptr || (AddressOf(heap) != UINT64_MAX && heap->is_pool);
}

nvtxMemHeapHandle_t RegisterHeap(nvtxDomainHandle_t, const nvtxMemHeapDesc_t* heap) {
  if (heap->type != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return new nvtxMemHeap_t();
  const auto& range = *static_cast<const nvtxMemVirtualRangeDesc_t*>(heap->typeSpecificDesc);
  return new nvtxMemHeap_t{AddressOf(range.ptr), range.size,
                           heap->usage == NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR};
}

void ResetHeap(nvtxDomainHandle_t, nvtxMemHeapHandle_t heap) {
  if (heap == nullptr || !IsPool(heap)) return;
  auto& [mutex, live] = Immortal<LiveRegions>();
  const std::lock_guard lock(mutex);
  auto region = live.lower_bound(heap->address);
  for (; region != live.end() && *region - heap->address < heap->size;
       region = live.erase(region)) {
    FreeBlock(*region);
  }
}

void UnregisterHeap(nvtxDomainHandle_t domain, nvtxMemHeapHandle_t heap) {
  if (heap == nullptr || AddressOf(heap) == UINT64_MAX) return;
  ResetHeap(domain, heap);
  if (heap->is_pool) ForgetBlocks(heap->address, heap->size);
  delete heap;
}

void RegisterRegions(nvtxDomainHandle_t, const nvtxMemRegionsRegisterBatch_t* batch) {
  if (batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return;
  auto& [mutex, live] = Immortal<LiveRegions>();
  const std::lock_guard lock(mutex);
  for (size_t i = 0; i < batch->regionCount; ++i) {
    const auto& [size, pointer] = ElementAt<nvtxMemVirtualRangeDesc_t>(
        batch->regionDescElements, batch->regionDescElementSize, i);
    if (batch->regionHandleElementsOut != nullptr) {
      batch->regionHandleElementsOut[i] =
          reinterpret_cast<nvtxMemRegionHandle_t>(AddressOf(pointer));
    }
    if (IsPool(batch->heap) && AddBlock(AddressOf(pointer), size, size, "nvtxMemRegionsRegister")) {
      live.insert(AddressOf(pointer));
    }
  }
}

void ResizeRegions(nvtxDomainHandle_t, const nvtxMemRegionsResizeBatch_t* batch) {
  if (batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return;
  auto& [mutex, live] = Immortal<LiveRegions>();
  const std::lock_guard lock(mutex);
  for (size_t i = 0; i < batch->regionDescCount; ++i) {
    const auto& [size, pointer] = ElementAt<nvtxMemVirtualRangeDesc_t>(
        batch->regionDescElements, batch->regionDescElementSize, i);
    if (live.contains(AddressOf(pointer))) {
      AddBlock(AddressOf(pointer), size, size, "nvtxMemRegionsResize");
    }
  }
}

void UnregisterRegions(nvtxDomainHandle_t, const nvtxMemRegionsUnregisterBatch_t* batch) {
  auto& [mutex, live] = Immortal<LiveRegions>();
  const std::lock_guard lock(mutex);
  for (size_t i = 0; i < batch->refCount; ++i) {
    const uint64_t address = ElementAt<uint64_t>(batch->refElements, batch->refElementSize, i);
    if (live.erase(address) != 0) FreeBlock(address);
  }
}

}  // namespace

void OfferNvtxMemoryTool() {
  setenv(kToolVariable, ModulePathOf(reinterpret_cast<void*>(&RegisterHeap)).c_str(), 0);
}

bool ServeNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (module->moduleId != NVTX_EXT_MODULEID_MEM || module->compatId != NVTX_EXT_COMPATID_MEM) {
    return false;
  }
  intptr_t* const slots = module->segments[0].functionSlots;
  slots[NVTX3EXT_CBID_nvtxMemHeapRegister] = reinterpret_cast<intptr_t>(&RegisterHeap);
  slots[NVTX3EXT_CBID_nvtxMemHeapUnregister] = reinterpret_cast<intptr_t>(&UnregisterHeap);
  slots[NVTX3EXT_CBID_nvtxMemHeapReset] = reinterpret_cast<intptr_t>(&ResetHeap);
  slots[NVTX3EXT_CBID_nvtxMemRegionsRegister] = reinterpret_cast<intptr_t>(&RegisterRegions);
  slots[NVTX3EXT_CBID_nvtxMemRegionsResize] = reinterpret_cast<intptr_t>(&ResizeRegions);
  slots[NVTX3EXT_CBID_nvtxMemRegionsUnregister] = reinterpret_cast<intptr_t>(&UnregisterRegions);
  return true;
}

}  // namespace cudaguard
