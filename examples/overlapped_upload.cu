// Uploads each batch in one stream while another works on the one before.
// With --bug, an upload does not wait for the kernel that still reads its buffer.
#include <vector>

#include "examples/example.h"

constexpr int kThreads = 256, kBlocks = 256, kCount = kThreads * kBlocks, kBatches = 6;

__global__ void Accumulate(const float* batch, float* totals) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  totals[i] += batch[i];  // ACCESS
}

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  constexpr size_t kBytes = kCount * sizeof(float);
  float *host, *buffers[2], *totals;
  cudaStream_t upload, compute;
  cudaEvent_t arrived, consumed[2];
  CHECK(cudaStreamCreate(&upload));
  CHECK(cudaStreamCreate(&compute));
  for (cudaEvent_t* event : {&arrived, &consumed[0], &consumed[1]}) {
    CHECK(cudaEventCreate(event));
    CHECK(cudaEventRecord(*event, compute));
  }
  for (float** buffer : {&buffers[0], &buffers[1], &totals}) CHECK(cudaMalloc(buffer, kBytes));
  CHECK(cudaMemset(totals, 0, kBytes));
  CHECK(cudaMallocHost(&host, kBatches * kBytes));
  for (int i = 0; i < kBatches * kCount; ++i) host[i] = i / kCount;

  for (int batch = 0; batch < kBatches; ++batch) {
    float* const buffer = buffers[batch % 2];
    if (!bug) CHECK(cudaStreamWaitEvent(upload, consumed[batch % 2]));
    CHECK(cudaMemcpyAsync(buffer, host + batch * kCount, kBytes, cudaMemcpyDefault, upload));
    CHECK(cudaEventRecord(arrived, upload));
    CHECK(cudaStreamWaitEvent(compute, arrived));
    Accumulate<<<kBlocks, kThreads, 0, compute>>>(buffer, totals);  // BUG
    CHECK(cudaEventRecord(consumed[batch % 2], compute));
  }

  std::vector<float> got(kCount);
  CHECK(cudaMemcpy(got.data(), totals, kBytes, cudaMemcpyDefault));
  return Verdict(got == std::vector<float>(kCount, kBatches * (kBatches - 1) / 2), bug);
}
