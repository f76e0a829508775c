// kind: none
// 1024-thread blocks use the whole register file, and a cooperative grid fills the whole device.
#include <cooperative_groups.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

constexpr int threads = 1024, live = 58;  // with nvcc 13.0 both kernels use exactly 64 registers
template <int N>
__host__ __device__ unsigned churn(const unsigned* in, int rounds) {
  unsigned v[N], result = 0;
  for (int i = 0; i < N; i++) v[i] = in[i];
  for (int round = 0; round < rounds; round++)
    for (int i = 0; i < N; i++) v[i] = v[i] * v[(i + 1) % N] + 12345;
  for (int i = 0; i < N; i++) result = result * 31 + v[i];
  return result;
}
__global__ void unbounded(const unsigned* in, unsigned* out, int rounds) {
  out[threadIdx.x] = churn<live>(in + threadIdx.x, rounds);
}
__global__ void __launch_bounds__(threads) bounded(const unsigned* in, unsigned* out, int rounds) {
  out[threadIdx.x] = churn<live>(in + threadIdx.x, rounds);
}
__global__ void mirror(unsigned* scratch, unsigned* out) {
  const auto grid = cooperative_groups::this_grid();
  scratch[grid.thread_rank()] = grid.thread_rank();
  grid.sync();
  out[grid.thread_rank()] = scratch[grid.size() - 1 - grid.thread_rank()];
}

int main() {
  int perSm, sms;
  CU(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  CU(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&perSm, mirror, 256, 0));
  const unsigned n = sms * perSm * 256;
  std::vector<unsigned> host(threads + live - 1), got(n);
  for (size_t i = 0; i < host.size(); i++) host[i] = i * 2654435761u;
  unsigned *in, *out, *scratch;
  CU(cudaMalloc(&in, host.size() * 4));
  CU(cudaMalloc(&out, n * 4));
  CU(cudaMalloc(&scratch, n * 4));
  CU(cudaMemcpy(in, host.data(), host.size() * 4, cudaMemcpyHostToDevice));
  for (auto kernel : {unbounded, bounded}) {
    CU(cudaMemset(out, 0, threads * 4));
    kernel<<<1, threads>>>(in, out, 3);
    CU(cudaGetLastError());
    CU(cudaMemcpy(got.data(), out, threads * 4, cudaMemcpyDeviceToHost));
    for (int t = 0; t < threads; t++) EXPECT(got[t] == churn<live>(&host[t], 3));
  }
  void* arguments[] = {&scratch, &out};
  CU(cudaLaunchCooperativeKernel((void*)mirror, sms * perSm, 256, arguments));
  CU(cudaMemcpy(got.data(), out, n * 4, cudaMemcpyDeviceToHost));
  for (unsigned i = 0; i < n; i++) EXPECT(got[i] == n - 1 - i);
  for (unsigned* buffer : {in, out, scratch}) CU(cudaFree(buffer));
}
