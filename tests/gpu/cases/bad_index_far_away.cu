// kind: out-of-bounds-read|wild-pointer
// One token id is far larger than the vocabulary, so the lookup lands gigabytes past the table.
#include <cstring>
#include <vector>

__global__ void embed(const float* table, const int* ids, float* out) {
  size_t row = ids[blockIdx.x];
  float value = table[row * blockDim.x + threadIdx.x];  // ACCESS
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int vocabulary = 500, width = 64, tokens = 4;
  const int hostIds[tokens] = {17, 499, fixed ? 250 : 50000000, 3};
  std::vector<float> host(vocabulary * width), got(tokens * width);
  for (size_t i = 0; i < host.size(); i++) host[i] = i;
  float *table, *out;
  int* ids;
  cudaMalloc(&table, host.size() * sizeof(float));
  cudaMalloc(&out, got.size() * sizeof(float));
  cudaMalloc(&ids, sizeof hostIds);
  cudaMemcpy(table, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemcpy(ids, hostIds, sizeof hostIds, cudaMemcpyHostToDevice);

  embed<<<tokens, width>>>(table, ids, out);  // BUG

  cudaMemcpy(got.data(), out, got.size() * sizeof(float), cudaMemcpyDeviceToHost);
  cudaFree(table);
  cudaFree(out);
  cudaFree(ids);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < tokens * width; i++)
    ok &= got[i] == double(hostIds[i / width]) * width + i % width;
  return fixed && !ok;
}
