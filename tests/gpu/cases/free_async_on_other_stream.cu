// kind: use-after-free
// cudaFreeAsync is queued on an idle stream while a kernel on another stream still needs the data.
#include <cstring>
#include <vector>

__global__ void slowCopy(const volatile int* in, int* out) {
  const long long start = clock64();
  while (clock64() - start < 300000000) {  // about 0.2 s of other work
  }
  int value = in[threadIdx.x];  // ACCESS
  out[threadIdx.x] = value;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 64;
  cudaStream_t owner, worker;
  cudaStreamCreateWithFlags(&owner, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&worker, cudaStreamNonBlocking);
  cudaEvent_t done;
  cudaEventCreate(&done);
  int *in, *out;
  cudaMalloc(&out, n * sizeof(int));
  cudaMallocAsync(&in, n * sizeof(int), owner);
  cudaMemsetAsync(in, 1, n * sizeof(int), owner);
  cudaStreamSynchronize(owner);

  slowCopy<<<1, n, 0, worker>>>(in, out);  // BUG
  if (fixed) {
    cudaEventRecord(done, worker);
    cudaStreamWaitEvent(owner, done);
  }
  cudaFreeAsync(in, owner);
  cudaStreamSynchronize(owner);
  cudaStreamSynchronize(worker);

  std::vector<int> got(n);
  cudaMemcpy(got.data(), out, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(out);
  cudaEventDestroy(done);
  cudaStreamDestroy(owner);
  cudaStreamDestroy(worker);
  bool ok = cudaGetLastError() == cudaSuccess && got == std::vector<int>(n, 0x01010101);
  return fixed && !ok;
}
