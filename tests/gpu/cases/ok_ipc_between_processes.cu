// kind: none
// A child forked before CUDA starts opens the parent's cudaMalloc buffer by IPC and updates it.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "tests/gpu/cases/case.h"

constexpr int n = (2 << 20) / sizeof(int);

__global__ void triple(int* data) { data[blockIdx.x * blockDim.x + threadIdx.x] *= 3; }

int child(int input) {
  cudaIpcMemHandle_t handle;
  int *data, last;
  EXPECT(read(input, &handle, sizeof handle) == sizeof handle);  // end of file if the parent failed
  CU(cudaIpcOpenMemHandle((void**)&data, handle, cudaIpcMemLazyEnablePeerAccess));
  triple<<<n / 256, 256>>>(data);
  CU(cudaGetLastError());
  CU(cudaMemcpy(&last, data + n - 1, sizeof last, cudaMemcpyDeviceToHost));
  EXPECT(last == 3 * (n - 1));
  CU(cudaIpcCloseMemHandle(data));
  return 0;
}

int main() {
  int ends[2], status, *data;
  EXPECT(pipe(ends) == 0);
  const pid_t pid = fork();
  EXPECT(pid >= 0);
  close(ends[pid == 0 ? 1 : 0]);
  if (pid == 0) return child(ends[0]);

  std::vector<int> host(n);
  for (int i = 0; i < n; i++) host[i] = i;
  cudaIpcMemHandle_t handle;
  CU(cudaMalloc(&data, n * sizeof(int)));
  CU(cudaMemcpy(data, host.data(), n * sizeof(int), cudaMemcpyHostToDevice));
  CU(cudaDeviceSynchronize());
  CU(cudaIpcGetMemHandle(&handle, data));
  EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle);
  EXPECT(waitpid(pid, &status, 0) == pid && WIFEXITED(status) && WEXITSTATUS(status) == 0);
  CU(cudaMemcpy(host.data(), data, n * sizeof(int), cudaMemcpyDeviceToHost));
  for (int i = 0; i < n; i++) EXPECT(host[i] == 3 * i);
  CU(cudaFree(data));
}
