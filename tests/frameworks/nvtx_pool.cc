// A pool that describes itself with NVTX. The arguments are steps, as in `add 0 100 clear 0 101`.
#include <cuda.h>
#include <nvtx3/nvToolsExtMem.h>

#include <cstdlib>
#include <string>

int main(int, char** argv) {
  constexpr size_t kPoolBytes = 4096;
  CUcontext context;
  CUdeviceptr pool;
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuMemAlloc(&pool, kPoolBytes)) {
    return 1;
  }
  nvtxMemHeapHandle_t heap = nullptr;
  const auto register_heap = [&](uint32_t usage) {
    const nvtxMemVirtualRangeDesc_t range{kPoolBytes, reinterpret_cast<void*>(pool)};
    const nvtxMemHeapDesc_t description{
        NVTX_EXT_COMPATID_MEM,         sizeof(description), 0,     usage,
        NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof(range),       &range};
    heap = nvtxMemHeapRegister(domain, &description);
  };

  for (char** word = argv + 1; *word != nullptr; ++word) {
    const std::string step = *word;
    const auto address = [&] { return pool + std::atoi(*++word); };
    const auto range = [&] {
      const auto* start = reinterpret_cast<void*>(address());
      return nvtxMemVirtualRangeDesc_t{std::strtoul(*++word, nullptr, 0), start};
    };
    if (step == "pool") register_heap(NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR);
    if (step == "layout") register_heap(NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT);
    if (step == "reset") nvtxMemHeapReset(domain, heap);
    if (step == "close") nvtxMemHeapUnregister(domain, heap);
    if (step == "add") {
      const auto region = range();
      const nvtxMemRegionsRegisterBatch_t batch{
          NVTX_EXT_COMPATID_MEM, sizeof(batch), NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1,
          sizeof(region),        &region};
      nvtxMemRegionsRegister(domain, &batch);  // ADD
    } else if (step == "resize") {
      const auto region = range();
      const nvtxMemRegionsResizeBatch_t batch{
          NVTX_EXT_COMPATID_MEM, sizeof(batch), NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1,
          sizeof(region),        &region};
      nvtxMemRegionsResize(domain, &batch);
    } else if (step == "free") {
      const nvtxMemRegionRef_t region{reinterpret_cast<void*>(address())};
      const nvtxMemRegionsUnregisterBatch_t batch{
          NVTX_EXT_COMPATID_MEM, sizeof(batch), NVTX_MEM_REGION_REF_TYPE_POINTER, 1,
          sizeof(region),        &region};
      nvtxMemRegionsUnregister(domain, &batch);
    } else if (step == "clear") {
      const auto [size, start] = range();
      cuMemsetD8(reinterpret_cast<CUdeviceptr>(start), 0, size);
    }
  }
  return 0;
}
