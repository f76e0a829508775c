// cudaMalloc and its kin, and what can go wrong in freeing them.
#include <cuda.h>

#include "tests/gpu/scenarios/scenario.h"

BUGGY(DoubleFree, "double-free") {
  int* data;
  CHECK(cudaMalloc(&data, 400));  // ALLOC
  CHECK(cudaFree(data));          // FREE
  int* same_size = Zeroed<int>(100);
  if (bug) REQUIRE(cudaFree(data) == cudaErrorInvalidValue);  // BUG
  Fill<<<1, 100>>>(same_size, 7);
  REQUIRE(ValueAt(same_size + 99) == 7);
}

BUGGY(InvalidFrees, "invalid-free") {
  char* data;
  CHECK(cudaMalloc(&data, 1000));  // ALLOC
  if (bug) {
    cudaFree(data + 1);     // BUG
    cudaFree(data + 512);   // BUG
    cudaFree(data + 1000);  // BUG
    char on_stack[8] = {};
    cudaFree(on_stack);  // BUG
  }
  REQUIRE(cudaFree(data) == cudaSuccess);
}

BUGGY(FreeByTheWrongFunction, "invalid-free") {
  int *device = Zeroed<int>(10), *pinned;
  CHECK(cudaMallocHost(&pinned, 40));
  if (bug) {
    cudaFree(pinned);      // BUG
    cudaFreeHost(device);  // BUG
  }
  REQUIRE(cudaFree(device) == cudaSuccess);
  REQUIRE(cudaFreeHost(pinned) == cudaSuccess);
}

__global__ void WriteStale(int* data) {
  data[threadIdx.x] = 1;  // ACCESS
}

BUGGY(UseAfterFree, "use-after-free") {
  int *data, host[64] = {};
  CHECK(cudaMalloc(&data, sizeof host));  // ALLOC
  if (bug) cudaFree(data);                // FREE
  int* successor = Zeroed<int>(64);
  CHECK(cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice));  // BUG
  CHECK(cudaMemcpy(host, data + 4, 16, cudaMemcpyDefault));            // BUG
  CHECK(cudaMemset(data, 0, sizeof host));                             // BUG
  WriteStale<<<1, 64>>>(data);                                         // BUG
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  REQUIRE(ValueAt(successor) == 0);
}

__global__ void WriteRows(char* image, size_t pitch) {
  image[blockIdx.x * pitch + threadIdx.x] = 1;  // ACCESS
}

BUGGY(PitchedOneRowTooMany, "out-of-bounds-write") {
  char* image;
  size_t pitch;
  CHECK(cudaMallocPitch(&image, &pitch, 100, 30));  // ALLOC
  EXPECT(pitch >= 100 && pitch % 256 == 0);
  WriteRows<<<30 + bug, pitch>>>(image, pitch);  // BUG
  EXPECT(ValueAt(image + 30 * pitch - 1) == 1);
}

__global__ void WriteSlices(cudaPitchedPtr volume) {
  char* slice = static_cast<char*>(volume.ptr) + blockIdx.y * volume.pitch * volume.ysize;
  slice[blockIdx.x * volume.pitch + threadIdx.x] = 1;  // ACCESS
}

BUGGY(VolumeOneSliceTooMany, "out-of-bounds-write") {
  cudaPitchedPtr volume;
  CHECK(cudaMalloc3D(&volume, make_cudaExtent(70, 5, 3)));  // ALLOC
  WriteSlices<<<dim3(5, 3 + bug), 70>>>(volume);            // BUG
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaFree(volume.ptr));
}

CORRECT(EverySizeIsAlignedAndUsable) {
  const size_t mib = 1 << 20;
  for (size_t size :
       {1ul, 255ul, 256ul, 513ul, mib, 2 * mib - 1, 2 * mib, 2 * mib + 1, 5000 * mib}) {
    char* data = Zeroed<char>(size);
    EXPECT(reinterpret_cast<uintptr_t>(data) % 256 == 0);
    CHECK(cudaMemset(data + size - 1, 9, 1));
    EXPECT(ValueAt(data + size - 1) == 9);
    CHECK(cudaFree(data));
  }
}

CORRECT(EmptyAndImpossibleRequests) {
  void* data = &data;
  size_t pitch;
  cudaPitchedPtr volume;
  CHECK(cudaMalloc(&data, 0));
  EXPECT(data == nullptr);
  CHECK(cudaFree(nullptr));
  CHECK(cudaMallocPitch(&data, &pitch, 0, 5));
  CHECK(cudaFree(data));
  CHECK(cudaMalloc3D(&volume, make_cudaExtent(8, 0, 0)));
  CHECK(cudaFree(volume.ptr));
  EXPECT(cudaMalloc(&data, 1ul << 50) == cudaErrorMemoryAllocation);
  EXPECT(cudaMalloc(&data, SIZE_MAX) == cudaErrorMemoryAllocation);
  EXPECT(cudaMalloc(&data, SIZE_MAX - 300) == cudaErrorMemoryAllocation);
  EXPECT(cudaMalloc(nullptr, 8) == cudaErrorInvalidValue);
  EXPECT(ValueAt(Zeroed<int>(1)) == 0);
}

CORRECT(FreeWaitsForEveryStream) {
  for (int round = 0; round < 300; ++round) {
    int *from = Zeroed<int>(64), *to = Zeroed<int>(64);
    const cudaStream_t stream = NewStream();
    Fill<<<1, 64, 0, stream>>>(from, round);
    Add<<<1, 64, 0, stream>>>(from, to);
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaFree(from));
    EXPECT(ValueAt(to + 63) == round);
    CHECK(cudaFree(to));
  }
}

template <typename T>
T Attribute(CUpointer_attribute attribute, const void* pointer) {
  T value{};
  CHECK(cuPointerGetAttribute(&value, attribute, reinterpret_cast<CUdeviceptr>(pointer)));
  return value;
}

CORRECT(PointerQueries) {
  char *data = Zeroed<char>(1000), *other = Zeroed<char>(1000), *inside = data + 999;
  CUcontext context;
  CHECK(cuCtxGetCurrent(&context));
  EXPECT(Attribute<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, inside) == context);
  EXPECT(Attribute<int>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside) == CU_MEMORYTYPE_DEVICE);
  EXPECT(Attribute<char*>(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, inside) == inside);
  EXPECT(Attribute<char*>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, inside) == data);
  EXPECT(Attribute<size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, inside) == 1000);
  EXPECT(Attribute<int>(CU_POINTER_ATTRIBUTE_IS_MANAGED, inside) == 0);
  EXPECT(Attribute<int>(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, inside) == 0);
  EXPECT(Attribute<int>(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, inside) == 1);
  EXPECT(Attribute<void*>(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, inside) == nullptr);
  const auto id = Attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, data);
  EXPECT(Attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, inside) == id);
  EXPECT(Attribute<uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, other) != id);

  const auto address = reinterpret_cast<CUdeviceptr>(inside);
  const int on = 1;
  CHECK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
  EXPECT(Attribute<int>(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, inside) == 1);

  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  char* start = nullptr;
  size_t size = 0;
  void* answers[] = {&start, &size};
  CHECK(cuPointerGetAttributes(2, asked, answers, address));
  EXPECT(start == data && size == 1000);
  CHECK(cuMemGetAddressRange(nullptr, &size, address));
  EXPECT(size == 1000);
  CUmemGenericAllocationHandle handle;
  EXPECT(cuMemRetainAllocationHandle(&handle, data) != CUDA_SUCCESS);
}

CORRECT(QueriesOnMemoryThatIsNotThere) {
  char *data = Zeroed<char>(1000), on_stack = 0;
  CHECK(cudaFree(data));
  for (char* pointer : {data, &on_stack}) {
    cudaPointerAttributes attributes;
    CHECK(cudaPointerGetAttributes(&attributes, pointer));
    EXPECT(attributes.type == cudaMemoryTypeUnregistered);
    size_t size;
    EXPECT(cuMemGetAddressRange(nullptr, &size, reinterpret_cast<CUdeviceptr>(pointer)) != 0);
  }
}

BUGGY(Leaks, "leak", "leaks=1") {
  void *blocks[3], *pooled, *managed;
  for (void*& block : blocks) CHECK(cudaMalloc(&block, 100));  // BUG
  CHECK(cudaMallocAsync(&pooled, 100, nullptr));               // BUG
  CHECK(cudaMallocManaged(&managed, 100));                     // BUG
  CHECK(cudaFree(Zeroed<int>(10)));
  if (bug) return;
  for (void* block : {blocks[0], blocks[1], blocks[2], pooled, managed}) CHECK(cudaFree(block));
}
