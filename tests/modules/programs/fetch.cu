__device__ float Fetch(const float* data, int index) {
  return data[index];  // ACCESS
}
