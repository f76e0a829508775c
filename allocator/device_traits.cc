#include "allocator/device_traits.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

DeviceTraits Query(CUdevice device) {
  const auto has = [&](CUdevice_attribute attribute) {
    return DeviceAttribute(attribute, device) != 0;
  };
  DeviceTraits traits;
  CUDAGUARD_DRIVER(cuDeviceTotalMem)(&traits.total_bytes, device);
  traits.native_alignment =
      std::max(kPromisedAlignment, DeviceAttribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, device));
  CUmemAllocationProp& properties = traits.properties;
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  // Any buffer may later be shared or registered with a network card.
  if (has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  properties.allocFlags.gpuDirectRDMACapable =
      has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) ? 1 : 0;
  if (has(CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK)) {
    properties.allocFlags.usage = CU_MEM_CREATE_USAGE_HW_DECOMPRESS;
  }
  if (has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    CUDAGUARD_DRIVER(cuMemGetAllocationGranularity)
    (&traits.granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  }
  return traits;
}

struct KnownDevices {
  Mutex mutex{LockRank::kLeaf};
  std::map<CUdevice, DeviceTraits> traits;
};

}  // namespace

const DeviceTraits& TraitsOf(CUdevice device) {
  auto& known = Immortal<KnownDevices>();
  const std::lock_guard lock(known.mutex);
  auto [entry, added] = known.traits.try_emplace(device);
  if (added) entry->second = Query(device);
  return entry->second;
}

}  // namespace cudaguard
