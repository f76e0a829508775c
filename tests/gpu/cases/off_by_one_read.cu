// kind: out-of-bounds-read
// The kernel reads entry i + 1 of an offsets array that lacks its closing entry.
#include <cstring>
#include <vector>

__global__ void segmentLengths(const int* offsets, int* lengths, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int end = offsets[i + 1];  // ACCESS
  lengths[i] = end - offsets[i];
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 300, entries = fixed ? n + 1 : n;
  std::vector<int> host(entries), got(n);
  for (int i = 0; i < entries; i++) host[i] = i * i;
  int *offsets, *lengths;
  cudaMalloc(&offsets, entries * sizeof(int));
  cudaMalloc(&lengths, n * sizeof(int));
  cudaMemcpy(offsets, host.data(), entries * sizeof(int), cudaMemcpyHostToDevice);

  segmentLengths<<<(n + 127) / 128, 128>>>(offsets, lengths, n);  // BUG

  cudaMemcpy(got.data(), lengths, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(offsets);
  cudaFree(lengths);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == 2 * i + 1;
  return fixed && !ok;
}
