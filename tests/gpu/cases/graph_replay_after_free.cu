// kind: use-after-free
// A workspace is grown and its old block freed, then a graph holding the old address is replayed.
#include <cstring>
#include <vector>

__global__ void fill(int* out, int value) {
  out[threadIdx.x] = value;  // ACCESS
}

cudaGraphExec_t record(cudaStream_t stream, int* workspace, int n) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  fill<<<1, n, 0, stream>>>(workspace, 5);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphDestroy(graph);
  return exec;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  const int n = 256;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  int *small, *large;
  cudaMalloc(&small, n * sizeof(int));
  cudaGraphExec_t step = record(stream, small, n);
  cudaGraphLaunch(step, stream);
  cudaStreamSynchronize(stream);

  cudaMalloc(&large, 8 * n * sizeof(int));
  cudaFree(small);
  if (fixed) {
    cudaGraphExecDestroy(step);
    step = record(stream, large, n);
  }
  cudaGraphLaunch(step, stream);  // BUG
  cudaStreamSynchronize(stream);

  std::vector<int> got(n);
  cudaMemcpy(got.data(), large, n * sizeof(int), cudaMemcpyDeviceToHost);
  cudaGraphExecDestroy(step);
  cudaStreamDestroy(stream);
  cudaFree(large);
  bool ok = cudaGetLastError() == cudaSuccess && got == std::vector<int>(n, 5);
  return fixed && !ok;
}
