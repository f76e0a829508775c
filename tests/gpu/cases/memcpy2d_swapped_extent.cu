// kind: out-of-bounds-write|invalid-argument
// Width and height are swapped in cudaMemcpy2D, so 96 rows are written to a 40-row image.
#include <cstring>
#include <vector>

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const size_t width = 96, height = 40, rowBytes = width * sizeof(float);
  std::vector<float> host(width * height), got(width * height);
  for (size_t i = 0; i < host.size(); i++) host[i] = i;
  float* image;
  size_t pitch = 0;
  cudaMallocPitch(&image, &pitch, rowBytes, height);

  const size_t span = (fixed ? width : height) * sizeof(float);
  const size_t rows = fixed ? height : width;
  cudaMemcpy2D(image, pitch, host.data(), span, span, rows, cudaMemcpyHostToDevice);  // BUG

  cudaMemcpy2D(got.data(), rowBytes, image, pitch, rowBytes, height, cudaMemcpyDeviceToHost);
  cudaFree(image);
  bool ok = cudaGetLastError() == cudaSuccess && got == host;
  return fixed && !ok;
}
