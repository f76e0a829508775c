// kind: double-free
// The caller frees an image's pixels by hand and the image's destructor then frees them again.
#include <cstring>
#include <vector>

struct Image {
  unsigned char* pixels = nullptr;
  explicit Image(size_t bytes) { cudaMalloc(&pixels, bytes); }
  ~Image() {
    cudaFree(pixels);  // BUG
  }
};

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const size_t bytes = 64 * 48;
  std::vector<unsigned char> got(bytes);
  {
    Image image(bytes);
    cudaMemset(image.pixels, 200, bytes);
    cudaMemcpy(got.data(), image.pixels, bytes, cudaMemcpyDeviceToHost);
    if (!fixed) cudaFree(image.pixels);
  }
  bool ok = cudaGetLastError() == cudaSuccess && got == std::vector<unsigned char>(bytes, 200);
  return fixed && !ok;
}
