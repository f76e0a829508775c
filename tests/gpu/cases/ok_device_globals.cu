// kind: none
// Module globals, which no cudaMalloc made, are shared by name and address among kernels and host.
#include <cstdio>

#include "tests/gpu/cases/case.h"

constexpr int n = 37;
__device__ int table[n];
__device__ int bias = 5;
__device__ int* biasPointer = &bias;
__constant__ int weights[n];
__managed__ int total = 100;

__global__ void byName() { table[threadIdx.x] += weights[threadIdx.x] * *biasPointer; }

__global__ void byAddress(int* alias) {
  alias[threadIdx.x] += 1;
  atomicAdd(&total, alias[threadIdx.x]);
  if (threadIdx.x == n - 1) printf("%s entry is %d\n", "last", alias[threadIdx.x]);
}

int main() {
  int host[n], got[n], again[n], *alias, sum = 101;
  size_t bytes;
  for (int i = 0; i < n; i++) host[i] = i;
  total += 1;
  CU(cudaMemcpyToSymbol(weights, host, sizeof host));
  CU(cudaGetSymbolAddress((void**)&alias, table));
  CU(cudaGetSymbolSize(&bytes, table));
  EXPECT(bytes == sizeof host);
  CU(cudaMemcpy(alias, host, sizeof host, cudaMemcpyHostToDevice));
  host[n - 1] = 1000;
  CU(cudaMemcpyToSymbol(table, &host[n - 1], sizeof(int), (n - 1) * sizeof(int)));
  byName<<<1, n>>>();
  byAddress<<<1, n>>>(alias);
  CU(cudaGetLastError());
  CU(cudaDeviceSynchronize());
  CU(cudaMemcpy(got, alias, sizeof got, cudaMemcpyDeviceToHost));
  CU(cudaMemcpyFromSymbol(again, table, sizeof again));
  for (int i = 0; i < n; i++) {
    EXPECT(got[i] == host[i] + 5 * i + 1 && again[i] == got[i]);
    sum += got[i];
  }
  EXPECT(total == sum);
}
