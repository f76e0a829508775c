// Memory that does not come from cudaMalloc: managed, pinned, registered, mapped, and textures.
#include <cuda.h>
#include <sys/mman.h>

#include "tests/gpu/scenarios/scenario.h"

constexpr int kCount = 100, kBytes = kCount * sizeof(int);

__global__ void Iota(int* data) {
  data[threadIdx.x] = threadIdx.x;  // ACCESS
}

BUGGY(ManagedAndPinnedOverruns, "out-of-bounds-write") {
  int *managed, *pinned, *mapped, *alias;
  CHECK(cudaMallocManaged(&managed, kBytes));  // ALLOC
  CHECK(cudaMallocHost(&pinned, kBytes));      // ALLOC
  CHECK(cudaHostAlloc(&mapped, kBytes, cudaHostAllocMapped | cudaHostAllocWriteCombined));
  CHECK(cudaHostGetDevicePointer(&alias, mapped, 0));
  Iota<<<1, kCount + bug>>>(managed);               // BUG
  Iota<<<1, kCount + bug>>>(pinned);                // BUG
  Iota<<<1, kCount + bug>>>(alias);                 // BUG
  CHECK(cudaMemset(managed, 0, bug * 2 * kBytes));  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  REQUIRE(managed[99] == 99 && pinned[99] == 99 && mapped[99] == 99);
  CHECK(cudaFree(managed));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaFreeHost(mapped));
}

BUGGY(ManagedAndPinnedAfterFree, "use-after-free|double-free") {
  int *managed, *pinned;
  CHECK(cudaMallocManaged(&managed, kBytes));
  CHECK(cudaMallocHost(&pinned, kBytes));
  if (bug) cudaFree(managed);       // FREE
  if (bug) cudaFreeHost(pinned);    // FREE
  Fill<<<1, kCount>>>(managed, 1);  // BUG
  Fill<<<1, kCount>>>(pinned, 1);   // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(cudaFree(managed));     // BUG
  CHECK(cudaFreeHost(pinned));  // BUG
}

CORRECT(ManagedAdviceAndPrefetch) {
  const cudaStream_t stream = NewStream();
  const cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
  int *data, read_mostly = 0;
  CHECK(cudaMallocManaged(&data, kBytes, cudaMemAttachHost));
  for (int i = 0; i < kCount; ++i) data[i] = i;
  CHECK(cudaStreamAttachMemAsync(stream, data));
  CHECK(cudaMemAdvise(data, kBytes, cudaMemAdviseSetReadMostly, gpu));
  CHECK(cudaMemRangeGetAttribute(&read_mostly, 4, cudaMemRangeAttributeReadMostly, data, kBytes));
  CHECK(cudaMemPrefetchAsync(data, kBytes, gpu, 0, stream));
  Add<<<1, kCount, 0, stream>>>(data, data);
  CHECK(cudaStreamSynchronize(stream));
  EXPECT(read_mostly == 1 && data[99] == 198);
  CHECK(cudaFree(data));
}

int* HostPages(size_t bytes) {
  return static_cast<int*>(mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
}

BUGGY(RegisteredOverrun, "out-of-bounds-write") {
  int *host = HostPages(8192), *alias;
  CHECK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));  // ALLOC
  CHECK(cudaHostGetDevicePointer(&alias, host, 0));
  Fill<<<1, 1024>>>(alias + bug, 1);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess && host[1023] == 1);
  CHECK(cudaHostUnregister(host));
}

// Once unregistered it is plain host memory again, not freed memory.
CORRECT(RegisteredThenPageableAgain) {
  int *host = HostPages(8192), *device = Zeroed<int>(2048);
  for (int bytes : {400, 4096, 8192}) {
    CHECK(cudaHostRegister(host, bytes, cudaHostRegisterDefault));
    CHECK(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaHostUnregister(host));
    CHECK(cudaMemcpy(host, device, 8192, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(device, host, 8192, cudaMemcpyDefault));
  }
}

CORRECT(HostAddressesReusedAfterAPinnedFree) {
  const size_t bytes = 64 << 20;
  char *pinned, *device = Zeroed<char>(bytes);
  CHECK(cudaMallocHost(&pinned, bytes));
  CHECK(cudaFreeHost(pinned));
  // Only a hint: the kernel takes it if the driver gave the range back.
  void* host = mmap(pinned, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  CHECK(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
  CHECK(cudaMemcpy(device, host, bytes, cudaMemcpyDefault));
}

__global__ void Sample(cudaTextureObject_t linear, cudaTextureObject_t pitched,
                       cudaTextureObject_t array, cudaSurfaceObject_t surface, int* out) {
  surf2Dwrite(7, surface, 0, 0);
  // Past the edge, a fetch gives 0 and a sample is clamped.
  *out = tex1Dfetch<int>(linear, 99) + tex1Dfetch<int>(linear, 5000) +
         tex2D<int>(pitched, 500, 500) + tex2D<int>(array, 9, 9);
}

cudaTextureObject_t NewTexture(const cudaResourceDesc& resource) {
  const cudaTextureDesc sampling = {.addressMode = {cudaAddressModeClamp, cudaAddressModeClamp}};
  cudaTextureObject_t texture = 0;
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

CORRECT(TexturesAndSurfaces) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  int *data = Zeroed<int>(kCount), *image, *out = Zeroed<int>(1);
  size_t pitch;
  cudaArray_t array;
  Iota<<<1, kCount>>>(data);
  CHECK(cudaMallocPitch(&image, &pitch, 40, 10));
  CHECK(cudaMallocArray(&array, &format, 10, 10, cudaArraySurfaceLoadStore));
  CHECK(cudaMemcpy2D(image, pitch, data, 40, 40, 10, cudaMemcpyDefault));
  CHECK(cudaMemcpy2DToArray(array, 0, 0, data, 40, 40, 10, cudaMemcpyDefault));
  cudaResourceDesc linear = {cudaResourceTypeLinear}, pitched = {cudaResourceTypePitch2D},
                   tiled = {cudaResourceTypeArray};
  linear.res.linear = {data, format, kBytes};
  pitched.res.pitch2D = {image, format, 10, 10, pitch};
  tiled.res.array.array = array;
  cudaSurfaceObject_t surface;
  CHECK(cudaCreateSurfaceObject(&surface, &tiled));
  Sample<<<1, 1>>>(NewTexture(linear), NewTexture(pitched), NewTexture(tiled), surface, out);
  EXPECT(ValueAt(out) == 3 * 99);
  CHECK(cudaMemcpy2DFromArray(out, 4, array, 0, 0, 4, 1, cudaMemcpyDefault));
  EXPECT(ValueAt(out) == 7);
  CHECK(cudaFreeArray(array));
}

__global__ void Fetch(cudaTextureObject_t texture, int index, int* out) {
  *out = tex1Dfetch<int>(texture, index);
}

SCENARIO(TextureLongerThanItsAllocation) {
  constexpr int kInts = 1 << 22;
  int *data = Zeroed<int>(kInts), *out = Zeroed<int>(1);
  Iota<<<1, kCount>>>(data + kInts - kCount);
  cudaResourceDesc linear = {cudaResourceTypeLinear};
  linear.res.linear = {data, cudaCreateChannelDesc<int>(), (kInts + 65536) * sizeof(int)};
  Fetch<<<1, 1>>>(NewTexture(linear), kInts - 1 + bug * 4096, out);  // BUG
  EXPECT(ValueAt(out) == kCount - 1);
}

// An address range that the program maps itself, a granule at a time.
struct OwnRange {
  OwnRange() {
    CHECK(cudaFree(nullptr));
    CHECK(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemAddressReserve(&base, 4 * granule, 0, 0, 0));
  }
  int* At(int index) const { return reinterpret_cast<int*>(base + index * granule); }
  CUmemGenericAllocationHandle Map(int index, CUmemGenericAllocationHandle handle = 0) const {
    if (handle == 0) CHECK(cuMemCreate(&handle, granule, &properties, 0));
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK(cuMemMap(base + index * granule, granule, 0, handle, 0));
    CHECK(cuMemSetAccess(base + index * granule, granule, &access, 1));
    return handle;
  }
  void Unmap(int index) const {
    CHECK(cudaDeviceSynchronize());
    CHECK(cuMemUnmap(base + index * granule, granule));
  }

  CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  size_t granule = 0;
  CUdeviceptr base = 0;
};

BUGGY(OwnMappingGrowsAndShrinks, "out-of-bounds-write|use-after-free") {
  const OwnRange range;
  range.Map(0);
  Fill<<<1, 10 + bug>>>(range.At(1) - 10, 1);  // BUG
  CHECK(cudaDeviceSynchronize());
  range.Map(1);
  Fill<<<1, 20>>>(range.At(1) - 10, 2);
  CHECK(cudaMemset(range.At(1) - 5, 0, 40));
  REQUIRE(ValueAt(range.At(1) + 9) == 2);
  range.Unmap(1);
  Fill<<<1, 10>>>(range.At(bug), 3);  // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

CORRECT(OnePageMappedTwiceAsARing) {
  const OwnRange range;
  range.Map(1, range.Map(0));
  Iota<<<1, 20>>>(range.At(1) - 10);
  EXPECT(ValueAt(range.At(0)) == 10);
  range.Unmap(0);
  range.Map(0);
  Iota<<<1, 20>>>(range.At(0));
  EXPECT(ValueAt(range.At(0) + 5) == 5 && ValueAt(range.At(1) + 5) == 15);
}

CORRECT(StreamsWriteAndWaitOnDeviceMemory) {
  const cudaStream_t waiter = NewStream(), writer = NewStream();
  int *flag = Zeroed<int>(1), *data = Zeroed<int>(1);
  Fill<<<1, 1>>>(data, 0);
  CHECK(cudaDeviceSynchronize());
  CHECK(cuStreamWaitValue32(waiter, reinterpret_cast<CUdeviceptr>(flag), 1, 0));
  Fill<<<1, 1, 0, waiter>>>(data, 4);
  CHECK(cudaStreamSynchronize(writer));
  CHECK(cuStreamWriteValue32(writer, reinterpret_cast<CUdeviceptr>(flag), 1, 0));
  EXPECT(ValueAt(data) == 4);
}
