// Allocation, frees, copies and queries.
#include <dlfcn.h>

#include <vector>

#include "tests/driver_scenarios/scenario.h"

SCENARIO(DoubleFree) {
  const CUdeviceptr buffer = Allocate(100);  // DoubleFree allocation
  CHECK(cuMemFree(buffer));                  // DoubleFree free
  Allocate(100);
  EXPECT(cuMemFree(buffer) == CUDA_ERROR_INVALID_VALUE);  // DoubleFree
}

SCENARIO(InteriorFree) {
  const CUdeviceptr buffer = Allocate(100);
  EXPECT(cuMemFree(buffer + 8) == CUDA_ERROR_INVALID_VALUE);  // InteriorFree
  CHECK(cuMemFree(buffer));
}

SCENARIO(FreeOfHostPointer) {
  int local = 0;
  cuMemFree(reinterpret_cast<CUdeviceptr>(&local));  // FreeOfHostPointer
}

SCENARIO(CopyOneByteTooMany) {
  char host[101] = {1};
  const CUdeviceptr buffer = Allocate(100);
  CHECK(cuMemcpyHtoD(buffer, host, 100));
  host[0] = 2;
  for (int repeat = 0; repeat < 3; ++repeat) cuMemcpyDtoH(host, buffer, 101);  // CopyOneByteTooMany
  EXPECT(host[0] == 2);
}

SCENARIO(CopyOneRowTooMany) {
  char host[40 * 4] = {};
  CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                     .srcHost = host,
                     .srcPitch = 40,
                     .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                     .WidthInBytes = 40,
                     .Height = 3};
  CHECK(cuMemAllocPitch(&copy.dstDevice, &copy.dstPitch, 40, 3, 4));
  CHECK(cuMemcpy2D(&copy));
  copy.dstY = 1;
  cuMemcpy2D(&copy);  // CopyOneRowTooMany
}

static CUresult MakeTexture(const CUDA_RESOURCE_DESC& resource) {
  const CUDA_TEXTURE_DESC sampling{};
  CUtexObject texture = 0;
  return cuTexObjectCreate(&texture, &resource, &sampling, nullptr);
}

SCENARIO(TexturesLongerThanTheirAllocation) {
  const CUdeviceptr buffer = Allocate(1024);
  CUDA_RESOURCE_DESC linear{CU_RESOURCE_TYPE_LINEAR};
  CUDA_RESOURCE_DESC pitched{CU_RESOURCE_TYPE_PITCH2D};
  for (const size_t rows : {2, 3}) {
    linear.res.linear = {buffer, CU_AD_FORMAT_UNSIGNED_INT8, 1, rows * 512};
    pitched.res.pitch2D = {buffer, CU_AD_FORMAT_UNSIGNED_INT8, 1, 100, rows, 512};
    CHECK(MakeTexture(linear));
    CHECK(MakeTexture(pitched));
  }
}

SCENARIO(TextureAfterFree) {
  CUDA_RESOURCE_DESC linear{CU_RESOURCE_TYPE_LINEAR};
  linear.res.linear = {Allocate(100), CU_AD_FORMAT_UNSIGNED_INT8, 1, 100};
  CHECK(cuMemFree(linear.res.linear.devPtr));
  EXPECT(MakeTexture(linear) == CUDA_ERROR_INVALID_VALUE);  // TextureAfterFree
}

SCENARIO(MemsetAfterFree) {
  const CUdeviceptr buffer = Allocate(100);
  CHECK(cuMemFree(buffer));
  cuMemsetD8(buffer, 0, 1);  // MemsetAfterFree
}

SCENARIO(MemsetOfHostPointer) {
  int local = 0;
  cuMemsetD8(reinterpret_cast<CUdeviceptr>(&local), 0, 1);  // MemsetOfHostPointer
}

SCENARIO(LookedUpFunctionsAreChecked) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const auto get =
      reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
  void* function = nullptr;
  CHECK(get("cuGetProcAddress", &function, 12000, 0, nullptr));
  CHECK(reinterpret_cast<decltype(get)>(function)("cuMemsetD8", &function, 12000, 0, nullptr));
  const auto set = reinterpret_cast<decltype(&cuMemsetD8)>(function);
  set(Allocate(8), 0, 9);  // LookedUpFunctionsAreChecked
  EXPECT(dlsym(RTLD_DEFAULT, "cublasSgemm_v2") == nullptr && dlerror() != nullptr);
}

SCENARIO(Leak) {
  for (int count = 0; count < 3; ++count) Allocate(100);  // Leak
  CHECK(cuMemFree(Allocate(7)));
}

SCENARIO(QueriesDescribeTheBuffer) {
  const CUdeviceptr buffer = Allocate(1000);
  CUdeviceptr base = 0;
  size_t size = 0;
  CHECK(cuMemGetAddressRange(&base, &size, buffer + 999));
  EXPECT(base == buffer && size == 1000 && buffer % 512 == 0);
  CUcontext current = nullptr;
  CUcontext owner = nullptr;
  CHECK(cuCtxGetCurrent(&current));
  CHECK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, buffer));
  EXPECT(owner == current);
  CHECK(cuMemFree(buffer));
  EXPECT(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, buffer) ==
         CUDA_ERROR_INVALID_VALUE);
}

SCENARIO(AllOfMemoryCanBeHad) {
  size_t free = 0;
  size_t total = 0;
  for (int round = 0; round < 3000; ++round) CHECK(cuMemFree(Allocate(1000)));
  CHECK(cuMemGetInfo(&free, &total));
  EXPECT(IsAllFree(free, total));
  CHECK(cuMemFree(Allocate(total)));
  CUdeviceptr address = 0;
  EXPECT(cuMemAlloc(&address, total + 1) == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(cuMemFree(Allocate(total - 1)));
}

SCENARIO(ManySmallAllocations) {
  std::vector<CUdeviceptr> buffers(20000);
  for (CUdeviceptr& buffer : buffers) buffer = Allocate(100);
  for (const CUdeviceptr buffer : buffers) CHECK(Store(buffer, 99));
  for (const CUdeviceptr buffer : buffers) CHECK(cuMemFree(buffer));
}

SCENARIO(ResetGivesMemoryBack) {
  size_t free = 0;
  size_t total = 0;
  for (int round = 0; round < 3; ++round) {
    CHECK(Store(Allocate(5 << 20), 0));
    CHECK(cuDevicePrimaryCtxReset(0));
    UseDevice(0);
    CHECK(cuMemGetInfo(&free, &total));
    EXPECT(IsAllFree(free, total));
  }
}

SCENARIO(UseAfterReset) {
  const CUdeviceptr buffer = Allocate(100);
  CHECK(cuDevicePrimaryCtxReset(0));  // UseAfterReset free
  UseDevice(0);
  cuMemsetD8(buffer, 0, 1);  // UseAfterReset
}

// Large and small buffers by turns, faster than they can be unmapped.
SCENARIO(UseAfterFreeWhileChurning) {
  CUdeviceptr largest = 0;
  for (int round = 0; round < 300; ++round) {
    for (size_t megabytes = 2; megabytes <= 40; megabytes += 2) {
      largest = Allocate(megabytes << 20);
      CHECK(Store(largest, 0));
      CHECK(cuMemFree(largest));
    }
  }
  cuMemsetD8(largest, 0, 1);  // UseAfterFreeWhileChurning
}

// Everything that makes us call the driver, for runs in which one of those calls fails.
SCENARIO(ABitOfEverything) {
  CUdeviceptr buffer = 0;
  CUstream stream = nullptr;
  cuStreamCreate(&stream, 0);
  for (const size_t size : {100, 100, 3 << 20}) {
    if (cuMemAlloc(&buffer, size) != CUDA_SUCCESS) continue;
    cuMemsetD8Async(buffer, 0, size, stream);
    Store(buffer, 99, stream);
    Load(buffer, 0);
    cuCtxSynchronize();
    cuMemFree(buffer);
  }
  cuDevicePrimaryCtxReset(0);
}
