// kind: none
// Buffers are freed while kernels still use them, relying on cudaFree's wait and on stream order.
#include <cstdio>

#include "tests/gpu/cases/case.h"

__global__ void fill(int* to, int value) { to[threadIdx.x] = value + threadIdx.x; }

__global__ void slowAdd(const volatile int* from, int* to) {
  for (long long start = clock64(); clock64() - start < 200000000;)  // about 0.1 s
    __nanosleep(1000);
  to[threadIdx.x] += from[threadIdx.x];
}

int main() {
  const int n = 257;
  int *in, *out, *reused, *empty, got[n];
  cudaStream_t streams[3];
  cudaEvent_t filled, used;
  CU(cudaFree(0));
  CU(cudaMalloc(&empty, 0));
  CU(cudaFree(empty));
  for (auto& stream : streams) CU(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  for (auto* event : {&filled, &used}) CU(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
  CU(cudaMalloc(&in, sizeof got));
  CU(cudaMalloc(&out, sizeof got));
  fill<<<1, n>>>(out, 0);
  fill<<<1, n>>>(in, 10);
  slowAdd<<<1, n>>>(in, out);
  CU(cudaFree(in));  // waits for slowAdd
  CU(cudaMalloc(&reused, sizeof got));
  fill<<<1, n, 0, streams[0]>>>(reused, -1000);
  CU(cudaGetLastError());
  CU(cudaDeviceSynchronize());
  CU(cudaFree(reused));

  CU(cudaMallocAsync(&in, sizeof got, streams[0]));
  fill<<<1, n, 0, streams[0]>>>(in, 200);
  CU(cudaEventRecord(filled, streams[0]));
  CU(cudaStreamWaitEvent(streams[1], filled));
  slowAdd<<<1, n, 0, streams[1]>>>(in, out);
  CU(cudaEventRecord(used, streams[1]));
  CU(cudaStreamWaitEvent(streams[2], used));
  CU(cudaFreeAsync(in, streams[2]));  // returns long before slowAdd reads the buffer
  CU(cudaMallocAsync(&reused, sizeof got, streams[2]));
  fill<<<1, n, 0, streams[2]>>>(reused, -1000);
  CU(cudaFreeAsync(reused, streams[2]));
  CU(cudaGetLastError());
  CU(cudaStreamSynchronize(streams[2]));
  CU(cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost));
  for (int i = 0; i < n; i++) EXPECT(got[i] == 210 + 3 * i);
  CU(cudaFree(out));
}
