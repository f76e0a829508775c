// kind: none
// A worker with a 32 KiB stack, as fibers and coroutines have.
#include <pthread.h>

__global__ void fill(int* data) { data[threadIdx.x] = 1; }

void* work(void*) {
  int* data;
  cudaMalloc(&data, 1024);
  fill<<<1, 256>>>(data);
  return (void*)(long)(cudaDeviceSynchronize() | cudaFree(data));
}

int main() {
  cudaFree(nullptr);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 32 << 10);
  pthread_t thread;
  void* failed;
  return pthread_create(&thread, &attributes, work, nullptr) || pthread_join(thread, &failed) ||
         failed;
}
