// What the kernel benchmarks share: inputs that are the same in every run, and the measurement.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace bench {

// Exits if `status` is an error.
void Require(cudaError_t status);

inline uint32_t Hash(uint64_t index) {
  index = (index + 1) * 0x9E3779B97F4A7C15;
  return static_cast<uint32_t>((index ^ index >> 29) * 0xBF58476D1CE4E5B9 >> 32);
}

// Between 0 and 1, with a full mantissa, so that any change in rounding shows.
inline float Fraction(uint64_t index) { return static_cast<float>(Hash(index) >> 8) / (1 << 24); }

template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size) : size_(size) {
    Require(cudaMalloc(&data_, bytes()));
    Require(cudaMemset(data_, 0, bytes()));
  }
  template <typename Make>
  DeviceArray(size_t size, const Make& make) : DeviceArray(size) {
    std::vector<T> host(size);
    for (size_t i = 0; i < size; ++i) host[i] = make(i);
    Require(cudaMemcpy(data_, host.data(), bytes(), cudaMemcpyHostToDevice));
  }
  ~DeviceArray() { cudaFree(data_); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;

  T* get() const { return data_; }
  size_t bytes() const { return size_ * sizeof(T); }

 private:
  T* data_ = nullptr;
  size_t size_;
};

// Prints the time that `launch` takes, with a checksum of what its first call leaves in `output`.
void Measure(const char* name, const void* output, size_t bytes,
             const std::function<void()>& launch);

template <typename T>
void Measure(const char* name, const DeviceArray<T>& output, const std::function<void()>& launch) {
  Measure(name, output.get(), output.bytes(), launch);
}

void RunDense();
void RunIrregular();
void RunLibrary();
void RunStreaming();

}  // namespace bench
