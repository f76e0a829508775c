// kind: none
// Four threads on per-thread streams keep 100,000 tiny buffers live, reached through a table.
// nvcc includes the runtime header first, so this macro only selects cuda.h's _ptsz/_ptds calls.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1
#include <cuda.h>

#include <cstdio>
#include <thread>
#include <vector>

#include "tests/gpu/cases/case.h"

constexpr int workers = 4, each = 25000, total = workers * each, ints = 10;

__global__ void fill(int** table, int first) {
  table[first + blockIdx.x][threadIdx.x] = first + blockIdx.x + threadIdx.x;
}
__global__ void sum(int** table, int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 0;
  for (int j = 0; j < ints; j++) out[i] += table[i][j];
}

int main() {
  std::vector<int*> buffers(total);
  std::vector<int> got(total);
  std::vector<std::thread> threads;
  int **table, *out;
  CU(cudaMalloc(&table, total * sizeof(int*)));
  CU(cudaMalloc(&out, total * sizeof(int)));
  for (int first = 0; first < total; first += each)
    threads.emplace_back([&, first] {
      CU(cudaSetDevice(0));
      for (int i = first; i < first + each; i++) CU(cudaMalloc(&buffers[i], ints * sizeof(int)));
      CU(cuMemcpyHtoDAsync(CUdeviceptr(table + first), &buffers[first], each * sizeof(int*), 0));
      fill<<<each, ints, 0, cudaStreamPerThread>>>(table, first);
      CU(cudaGetLastError());
      CU(cuStreamSynchronize(0));  // stream 0 is the per-thread stream in these driver calls
    });
  for (auto& thread : threads) thread.join();
  sum<<<total / 100, 100, 0, cudaStreamPerThread>>>(table, out);
  CU(cudaGetLastError());
  CU(cuMemcpyDtoH(got.data(), CUdeviceptr(out), total * sizeof(int)));
  for (int i = 0; i < total; i++) EXPECT(got[i] == ints * i + ints * (ints - 1) / 2);
  for (int* buffer : buffers) CU(cudaFree(buffer));  // not the thread that allocated them
  CU(cudaFree(table));
  CU(cudaFree(out));
}
