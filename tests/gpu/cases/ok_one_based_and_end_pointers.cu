// kind: none
// Kernels get pointers just outside their buffers, pick a buffer at run time and swap two of them.
#include <cstdint>
#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

__global__ void reverse(const int* oneBased, int* end, int n) {
  for (int i = threadIdx.x + 1; i <= n; i += blockDim.x) end[-i] = oneBased[i];
}
__global__ void sumBackward(const int* end, int n, int* sum) {
  int total = 0;
  for (const int *p = end, *begin = end - n; p != begin;) total += *--p;
  *sum = total;
}
__global__ void pick(const int* small, int nSmall, const int* big, int nBig, int* out) {
  const bool useSmall = out[threadIdx.x] & 1;
  const int* from = useSmall ? small : big;
  out[threadIdx.x] = from[(useSmall ? nSmall : nBig) - 1];
}
__global__ void pingPong(int* from, int* to, int n, int steps) {
  for (int step = 0; step < steps; step++) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) to[i] = from[(i + 1) % n];
    __syncthreads();
    int* old = from;
    from = to, to = old;
  }
}

int main() {
  const int n = 1024, steps = 7;  // a whole number of alignment units, so the end is really flush
  std::vector<int> host(n);
  for (int i = 0; i < n; i++) host[i] = i;
  int *a, *b, *sum, total;
  CU(cudaMalloc(&a, n * sizeof(int)));
  CU(cudaMalloc(&b, n * sizeof(int)));
  CU(cudaMalloc(&sum, sizeof(int)));
  CU(cudaMemcpy(a, host.data(), n * sizeof(int), cudaMemcpyHostToDevice));
  reverse<<<1, 96>>>((const int*)(uintptr_t(a) - sizeof(int)), b + n, n);
  sumBackward<<<1, 1>>>(b + n, n, sum);
  pingPong<<<1, 96>>>(b, a, n, steps);  // an odd number of steps leaves the result in a
  CU(cudaGetLastError());
  CU(cudaMemcpy(host.data(), a, n * sizeof(int), cudaMemcpyDeviceToHost));
  for (int i = 0; i < n; i++) EXPECT(host[i] == n - 1 - (i + steps) % n);
  CU(cudaMemcpy(b, a, n * sizeof(int), cudaMemcpyDeviceToDevice));
  pick<<<1, n>>>(sum, 1, a, n, b);
  CU(cudaGetLastError());
  std::vector<int> got(n);
  CU(cudaMemcpy(got.data(), b, n * sizeof(int), cudaMemcpyDeviceToHost));
  CU(cudaMemcpy(&total, sum, sizeof total, cudaMemcpyDeviceToHost));
  EXPECT(total == n * (n - 1) / 2);
  for (int i = 0; i < n; i++) EXPECT(got[i] == (host[i] & 1 ? total : host[n - 1]));
  for (int* buffer : {a, b, sum}) CU(cudaFree(buffer));
}
