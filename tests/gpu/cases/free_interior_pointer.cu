// kind: invalid-free
// cudaFree is given a chunk from the middle of a pool instead of the pool's base address.
#include <cstring>
#include <vector>

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const size_t chunkBytes = 2048, chunks = 4;
  char *pool, *chunk = nullptr;
  cudaMalloc(&pool, chunks * chunkBytes);
  for (size_t i = 0; i < chunks; i++) {
    chunk = pool + i * chunkBytes;
    cudaMemset(chunk, i + 1, chunkBytes);
  }
  std::vector<char> got(chunks * chunkBytes);
  cudaMemcpy(got.data(), pool, got.size(), cudaMemcpyDeviceToHost);

  cudaFree(fixed ? pool : chunk);  // BUG

  bool ok = cudaGetLastError() == cudaSuccess;
  for (size_t i = 0; i < got.size(); i++) ok &= got[i] == char(i / chunkBytes + 1);
  return fixed && !ok;
}
