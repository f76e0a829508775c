// kind: local-out-of-bounds
// A per-thread stack of 16 entries is used to walk a tree path that is 20 nodes deep.
#include <cstring>
#include <vector>

template <int Capacity>
__global__ void pathFromRoot(const int* parent, int leaf, int* path) {
  int stack[Capacity];
  int depth = 0;
  for (int node = leaf; node >= 0; node = parent[node]) stack[depth++] = node;  // ACCESS
  for (int i = 0; i < depth; i++) path[i] = stack[depth - 1 - i];
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 20;
  std::vector<int> host(n), got(n);
  for (int i = 0; i < n; i++) host[i] = i - 1;
  int *parent, *path;
  cudaMalloc(&parent, n * sizeof(int));
  cudaMalloc(&path, n * sizeof(int));
  cudaMemcpy(parent, host.data(), n * sizeof(int), cudaMemcpyHostToDevice);

  auto kernel = fixed ? pathFromRoot<32> : pathFromRoot<16>;
  kernel<<<1, 1>>>(parent, n - 1, path);  // BUG

  cudaMemcpy(got.data(), path, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(parent);
  cudaFree(path);
  bool ok = cudaGetLastError() == cudaSuccess;
  for (int i = 0; i < n; i++) ok &= got[i] == i;
  return fixed && !ok;
}
