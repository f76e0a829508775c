// kind: none
// The freeing stream waits, with a stream memory operation, for a flag that is set after the use.
#include <cuda.h>

__global__ void fill(int* data, int value) { data[threadIdx.x] = value; }

int main() {
  cudaStream_t worker, janitor;
  cudaStreamCreateWithFlags(&worker, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&janitor, cudaStreamNonBlocking);
  int *flags, *data;
  cudaMalloc(&flags, 128);
  cudaMemset(flags, 0, 128);
  cudaDeviceSynchronize();
  cudaMallocAsync(&data, 128, worker);
  fill<<<1, 32, 0, worker>>>(data, 7);
  fill<<<1, 1, 0, worker>>>(flags, 1);
  if (cuStreamWaitValue32(janitor, (CUdeviceptr)flags, 1, CU_STREAM_WAIT_VALUE_EQ)) return 1;
  cudaFreeAsync(data, janitor);
  return cudaDeviceSynchronize() != cudaSuccess;
}
