// The kinds of access that the generated kernels lack, each in a kernel of its own.
#include <cuda_fp16.h>

#include <cstdint>

template <typename T>
__global__ void Add(T* sums, T* old, T value) {
  old[threadIdx.x] = atomicAdd(sums + threadIdx.x + 3, value);
  atomicAdd(sums + threadIdx.x - 5, value);
}
template __global__ void Add(int*, int*, int);
template __global__ void Add(unsigned long long*, unsigned long long*, unsigned long long);
template __global__ void Add(float*, float*, float);
template __global__ void Add(double*, double*, double);

template <typename T>
__global__ void Move(T* to, const T* from, int64_t stride) {
  to[threadIdx.x * stride + 2] = from[threadIdx.x * stride - 1];
  to[7] = from[9];
}
template __global__ void Move(char*, const char*, int64_t);
template __global__ void Move(short*, const short*, int64_t);
template __global__ void Move(double*, const double*, int64_t);
template __global__ void Move(float4*, const float4*, int64_t);

__global__ void Choose(float* out, const float* a, const float* b, int n) {
  for (const float* at = threadIdx.x & n ? a : b; *at != 0; at += n) out[threadIdx.x] += at[1];
}

__global__ void Stage(float* out, const float4* from) {
#if __CUDA_ARCH__ >= 800
  __shared__ float4 tile[64];
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(tile + threadIdx.x));
  asm volatile("cp.async.cg.shared.global [%0+32], [%1+64], 16;" ::"r"(to),
               "l"(from + threadIdx.x));
  asm volatile("cp.async.ca.shared.global [%0+48], [%1+16], 8;" ::"r"(to), "l"(from + threadIdx.x));
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[threadIdx.x] = tile[63 - threadIdx.x].y;
#endif
#if __CUDA_ARCH__ >= 1000
  asm volatile(
      "{ .reg .f32 q<8>; ld.global.v8.f32 {q0, q1, q2, q3, q4, q5, q6, q7}, [%0+32];"
      "st.global.v8.f32 [%1+256], {q0, q1, q2, q3, q4, q5, q6, q7}; }" ::"l"(from +
                                                                             threadIdx.x * 2),
      "l"(out + threadIdx.x * 8));
#endif
}
