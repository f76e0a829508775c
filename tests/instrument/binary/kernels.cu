// Compiled in several ways, for the tests that read images.
__device__ int table[7];
__constant__ float weights[3];

__device__ __forceinline__ float Inner(const float* from, int index) {
  return from[index];  // LOAD
}

extern "C" __global__ void Scale(float* data, int index) {
  __shared__ float tile[64];
  tile[threadIdx.x] = Inner(data, index);  // CALL
  __syncthreads();
  data[threadIdx.x] = tile[index] * weights[index] + table[index];  // STORE
}

extern "C" __global__ void Clear(int* data) {
  data[threadIdx.x] = 0;  // CLEAR
}
