// kind: none
// alone: yes
// A kernel waits (here for at most 3 s) for a recursive kernel in another stream.
#include <cstdio>

__device__ long long now() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}
__global__ void consume(volatile int* flags) {
  for (const long long start = now(); !flags[0] && now() - start < 3000000000;) {
  }
  flags[1] = flags[0];
}
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__global__ void produce(volatile int* flags, int n) { flags[0] = fib(n); }

int main() {
  int* flags;
  cudaMallocHost(&flags, 2 * sizeof(int));
  flags[0] = flags[1] = 0;
  cudaStream_t a, b;
  cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking);
  cudaFuncAttributes loaded;  // As the manual on lazy loading asks.
  cudaFuncGetAttributes(&loaded, produce);
  consume<<<1, 1, 0, a>>>(flags);
  produce<<<1, 1, 0, b>>>(flags, 5);
  cudaDeviceSynchronize();
  printf("got %d\n", flags[1]);
  return flags[1] != 5;
}
