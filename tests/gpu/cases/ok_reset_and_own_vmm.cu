// kind: none
// After a device reset it queries a buffer's range and works across two chunks it mapped itself.
#include <cuda.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

__global__ void iota(int* to, int first) { to[threadIdx.x] = first + threadIdx.x; }

void fillAndCheck(int* device, int n, int first) {
  std::vector<int> got(n);
  iota<<<1, n>>>(device, first);
  CU(cudaGetLastError());
  CU(cudaMemcpy(got.data(), device, n * sizeof(int), cudaMemcpyDeviceToHost));
  for (int i = 0; i < n; i++) EXPECT(got[i] == first + i);
}

int main() {
  const int n = 896;
  int* buffer;
  CU(cudaMalloc(&buffer, 100 * sizeof(int)));
  fillAndCheck(buffer, 100, 1);
  CU(cudaDeviceReset());  // frees it; the larger buffer below may get the same address
  CU(cudaMalloc(&buffer, n * sizeof(int)));
  fillAndCheck(buffer, n, 2);
  CUdeviceptr base, range;
  size_t size, chunk;
  cudaPointerAttributes attributes;
  CU(cuMemGetAddressRange(&base, &size, CUdeviceptr(buffer + n - 1)));
  EXPECT(base == CUdeviceptr(buffer) && size == n * sizeof(int));
  CU(cudaPointerGetAttributes(&attributes, buffer + 5));
  EXPECT(attributes.type == cudaMemoryTypeDevice && attributes.device == 0);
  EXPECT(attributes.devicePointer == buffer + 5 && !attributes.hostPointer);

  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CU(cuMemGetAllocationGranularity(&chunk, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CU(cuMemAddressReserve(&range, 2 * chunk, 0, 0, 0));
  for (int i = 0; i < 2; i++) {
    CUmemGenericAllocationHandle handle;
    CU(cuMemCreate(&handle, chunk, &properties, 0));
    CU(cuMemMap(range + i * chunk, chunk, 0, handle, 0));
    CU(cuMemRelease(handle));  // the mapping keeps the memory alive
  }
  const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CU(cuMemSetAccess(range, 2 * chunk, &access, 1));
  fillAndCheck((int*)(range + chunk) - n / 2, n, 3);  // half in each chunk
  for (int i = 0; i < 2; i++) CU(cuMemUnmap(range + i * chunk, chunk));
  CU(cuMemAddressFree(range, 2 * chunk));
  CU(cudaFree(buffer));
}
