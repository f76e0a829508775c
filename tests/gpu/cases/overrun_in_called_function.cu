// kind: out-of-bounds-write
// The store is two calls down, through a pointer that one function picked and returned.
#include <cstdio>
#include <cstring>
#include <initializer_list>

struct Arrays {
  int* all[12];
};

__device__ int offsets[4] = {0, 1, 2, 3};

__device__ __noinline__ int* Pick(int* first, int* second, int which) {
  return which % 2 == 0 ? second : first;
}

__device__ __noinline__ void Store(int* to, int index, int value) {
  to[index] = value;  // ACCESS
}

__device__ __noinline__ int Weigh(const int* from, int kind) {
  switch (kind) {
    case 0:
      return from[1];
    case 1:
      return from[2] * 3;
    case 2:
      return from[3] ^ from[4];
    case 3:
      return from[5] - 7;
    case 4:
      return from[6] / (from[7] + 2);
    default:
      return 5;
  }
}

__device__ __noinline__ void Fill(Arrays arrays, int index, int shift) {
  const double sum = __shfl_xor_sync(__activemask(), Weigh(arrays.all[11], index % 6), 0);
  if (shift > 1) printf("%d\n", shift);
  Store(arrays.all[10], index + shift, static_cast<int>(sum / (offsets[index % 4] + 1.0)));
}

__global__ void Run(int* out, const int* in, int* other, int which, int shift) {
  Arrays arrays = {};
  for (int*& array : arrays.all) array = const_cast<int*>(in);
  arrays.all[10] = Pick(other, out, which);
  Fill(arrays, threadIdx.x, shift);
  Pick(out, other, which)[threadIdx.x] = 1;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  constexpr int kCount = 32;
  int host[kCount], ones[kCount], *out, *in, *other;
  for (int i = 0; i < kCount; ++i) host[i] = 24 * i;
  for (int** array : {&out, &in, &other}) cudaMalloc(array, sizeof(host));
  cudaMemcpy(in, host, sizeof(host), cudaMemcpyHostToDevice);
  Run<<<1, kCount>>>(out, in, other, 0, fixed ? 0 : 1);  // BUG
  cudaMemcpy(host, out, sizeof(host), cudaMemcpyDeviceToHost);
  cudaMemcpy(ones, other, sizeof(ones), cudaMemcpyDeviceToHost);
  constexpr int kWeights[] = {24, 144, 72 ^ 96, 113, 0, 5};
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < kCount; ++i) ok &= host[i] == kWeights[i % 6] / (i % 4 + 1) && ones[i] == 1;
  return fixed && !ok;
}
