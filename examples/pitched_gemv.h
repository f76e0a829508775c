// A 300 x 100 pitched GEMV with a shared-memory reduction; the benchmarks launch it too.
#pragma once

#include <type_traits>
#include <vector>

#include "examples/example.h"

constexpr int kGemvRows = 300, kGemvColumns = 100, kGemvThreads = 128;

// With `kTrustsWarp`, the last warp reduces without barriers, as old code does.
template <bool kTrustsWarp>
static __global__ void Gemv(const float* matrix, size_t pitch, const float* x, float* y,
                            int columns) {
  __shared__ float products[kGemvThreads];
  const float* row = matrix + blockIdx.x * (pitch / sizeof(float));
  float product = 0;
  if (threadIdx.x < columns) {
    const float factor = x[threadIdx.x];  // ACCESS
    product = row[threadIdx.x] * factor;
  }
  products[threadIdx.x] = product;
  std::conditional_t<kTrustsWarp, volatile float, float>* const sums = products;
  for (int stride = kGemvThreads / 2; stride > 0; stride /= 2) {
    if (!kTrustsWarp || stride >= 32) __syncthreads();
    if (threadIdx.x < stride) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) y[blockIdx.x] = sums[0];
}

class PitchedGemv {
 public:
  explicit PitchedGemv(bool trusts_warp = false) : kernel_(trusts_warp ? Gemv<true> : Gemv<false>) {
    const std::vector<float> twos(kGemvRows * kGemvColumns, 2);
    const size_t width = kGemvColumns * sizeof(float);
    CHECK(cudaMallocPitch(&matrix_, &pitch_, width, kGemvRows));
    CHECK(cudaMalloc(&x_, width));
    CHECK(cudaMalloc(&y_, kGemvRows * sizeof(float)));
    CHECK(cudaMemcpy2D(matrix_, pitch_, twos.data(), width, width, kGemvRows, cudaMemcpyDefault));
    CHECK(cudaMemcpy(x_, twos.data(), width, cudaMemcpyDefault));
  }
  PitchedGemv(const PitchedGemv&) = delete;
  ~PitchedGemv() {
    for (float* buffer : {matrix_, x_, y_}) cudaFree(buffer);
  }

  int padded_columns() const { return pitch_ / sizeof(float); }

  void Launch(int columns = kGemvColumns, cudaStream_t stream = nullptr) const {
    kernel_<<<kGemvRows, kGemvThreads, 0, stream>>>(matrix_, pitch_, x_, y_, columns);  // BUG
  }

  bool IsRight() const {
    std::vector<float> got(kGemvRows);
    cudaMemcpy(got.data(), y_, kGemvRows * sizeof(float), cudaMemcpyDefault);
    return got == std::vector<float>(kGemvRows, 4 * kGemvColumns);
  }

 private:
  decltype(&Gemv<false>) kernel_;
  float *matrix_, *x_, *y_;
  size_t pitch_;
};
