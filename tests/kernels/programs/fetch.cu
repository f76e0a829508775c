__device__ float Fetch(const volatile float* data, int index) {
  return data[index];  // ACCESS
}
