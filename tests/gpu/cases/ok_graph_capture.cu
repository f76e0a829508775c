// kind: none
// A global-mode capture holds cuBLAS and cudaMallocAsync while another thread launches kernels.
#include <cublas_v2.h>

#include <cstdio>
#include <thread>

#include "tests/gpu/cases/case.h"

__global__ void fill(float* to, float value) { to[threadIdx.x] = value; }
__global__ void bump(float* to) { to[threadIdx.x] += 1; }

int main() {
  const int n = 333;
  float *x, *y, *side, *workspace, got[n], two = 2;
  cudaStream_t stream, other;
  cublasHandle_t blas;
  CU(cudaStreamCreate(&stream));  // blocking, so the legacy stream is off limits during capture
  CU(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  for (float** buffer : {&x, &y, &side}) CU(cudaMalloc(buffer, sizeof got));
  for (float* buffer : {x, y, side}) fill<<<1, n, 0, stream>>>(buffer, 0);
  bump<<<1, n, 0, stream>>>(side);
  CU(cudaGetLastError());
  CU(cublasCreate(&blas));
  CU(cublasSetStream(blas, stream));
  CU(cudaMalloc(&workspace, 32 << 20));
  CU(cublasSetWorkspace(blas, workspace, 32 << 20));  // so cuBLAS adds no memory nodes
  CU(cublasSaxpy(blas, n, &two, x, 1, y, 1));         // warm-up
  CU(cudaDeviceSynchronize());
  cudaGraph_t graphs[3];  // only the first has memory nodes; the third updates the second
  for (int g = 0; g < 3; g++) {
    float* from = x;
    size_t nodes = 0;
    CU(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (g == 0) CU(cudaMallocAsync(&from, sizeof got, stream));
    fill<<<1, n, 0, stream>>>(from, g + 1);
    std::thread([&] {
      for (int i = 0; i < 10; i++) bump<<<1, n, 0, other>>>(side);
      CU(cudaGetLastError());
    }).join();
    CU(cublasSaxpy(blas, n, &two, from, 1, y, 1));
    if (g == 0) CU(cudaFreeAsync(from, stream));
    CU(cudaStreamEndCapture(stream, &graphs[g]));
    CU(cudaGraphGetNodes(graphs[g], nullptr, &nodes));
    EXPECT(nodes == (g == 0 ? 4 : 2));
  }
  cudaGraphExec_t execs[2];
  cudaGraphExecUpdateResultInfo update;
  for (int g = 0; g < 2; g++) CU(cudaGraphInstantiate(&execs[g], graphs[g]));
  for (int g : {0, 0, 1}) CU(cudaGraphLaunch(execs[g], stream));
  CU(cudaStreamSynchronize(stream));
  CU(cudaGraphExecUpdate(execs[1], graphs[2], &update));
  CU(cudaGraphLaunch(execs[1], stream));
  CU(cudaDeviceSynchronize());
  CU(cudaMemcpy(got, y, sizeof got, cudaMemcpyDeviceToHost));
  for (float value : got) EXPECT(value == 2 * (1 + 1 + 2 + 3));
  CU(cudaMemcpy(got, side, sizeof got, cudaMemcpyDeviceToHost));
  for (float value : got) EXPECT(value == 31);
  for (auto exec : execs) CU(cudaGraphExecDestroy(exec));
  for (auto graph : graphs) CU(cudaGraphDestroy(graph));
  CU(cublasDestroy(blas));
}
