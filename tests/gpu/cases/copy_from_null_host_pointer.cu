// kind: invalid-argument|wild-pointer
// The address of a vector is taken before the vector is sized, so the upload reads from null. The
// copy fails, and nobody looks at its status.
#include <cstring>
#include <vector>

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 1000;
  std::vector<float> strains;
  const float* early = strains.data();
  strains.resize(n);
  float* onDevice;
  cudaMalloc(&onDevice, n * sizeof(float));

  const float* source = fixed ? strains.data() : early;
  cudaMemcpy(onDevice, source, n * sizeof(float), cudaMemcpyHostToDevice);  // BUG

  cudaFree(onDevice);
  return fixed && cudaGetLastError() != cudaSuccess;
}
