// Kernels whose addresses come from memory.
#include "benchmark.h"

namespace bench {
namespace {

constexpr int kCount = 1 << 23;
constexpr int kBins = 256;

__global__ void Gather(const float* table, const int* indices, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = table[indices[i]];
}

__global__ void Histogram(const int* values, int count, int divisor, unsigned* bins) {
  __shared__ unsigned own[kBins];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    atomicAdd(&own[values[i] / divisor], 1);
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

struct CsrMatrix {
  const int* row_starts;
  const int* columns;
  const float* values;
  int rows;
};

__global__ void Spmv(CsrMatrix matrix, const float* x, float* y) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= matrix.rows) return;
  float sum = 0;
  for (int i = matrix.row_starts[row]; i < matrix.row_starts[row + 1]; ++i) {
    sum += matrix.values[i] * x[matrix.columns[i]];
  }
  y[row] = sum;
}

struct Node {
  const Node* next;
  float value;
};

__global__ void Chase(const Node* nodes, int steps, float* sums) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const Node* node = &nodes[i];
  float sum = 0;
  for (int step = 0; step < steps; ++step, node = node->next) sum += node->value;
  sums[i] = sum;
}

// Short threads that each load their pointers: the worst case for looking up bounds.
__global__ void BatchedScale(const float* const* inputs, float* const* outputs, int count) {
  const float* in = inputs[blockIdx.y];
  float* out = outputs[blockIdx.y];
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    out[i] = 2 * in[i];
  }
}

}  // namespace

void RunIrregular() {
  const DeviceArray<float> values(kCount, Fraction), out(kCount);
  const DeviceArray<int> indices(kCount, [](size_t i) { return Hash(i) % kCount; });
  Measure("gather", out,
          [&] { Gather<<<kCount / 256, 256>>>(values.get(), indices.get(), out.get(), kCount); });

  const DeviceArray<unsigned> bins(kBins);
  Measure("histogram", bins,
          [&] { Histogram<<<1024, kBins>>>(indices.get(), kCount, kCount / kBins, bins.get()); });

  constexpr int kPerRow = 16, kRows = kCount / kPerRow - 1;
  const DeviceArray<int> row_starts(kRows + 1,
                                    [](size_t row) { return row * kPerRow + Hash(row) % kPerRow; });
  const DeviceArray<int> columns(kCount,
                                 [](size_t i) { return (i / kPerRow + Hash(i) % 4096) % kRows; });
  const CsrMatrix matrix = {row_starts.get(), columns.get(), values.get(), kRows};
  Measure("csr_spmv", out,
          [&] { Spmv<<<kRows / 256 + 1, 256>>>(matrix, values.get(), out.get()); });

  constexpr int kNodes = 1 << 20;
  const DeviceArray<Node> nodes(kNodes);
  const DeviceArray<Node> links(kNodes, [&](size_t i) {
    return Node{nodes.get() + Hash(i) % kNodes, Fraction(i)};
  });
  Require(cudaMemcpy(nodes.get(), links.get(), links.bytes(), cudaMemcpyDeviceToDevice));
  Measure("pointer_chasing", out, [&] { Chase<<<512, 256>>>(nodes.get(), 64, out.get()); });

  constexpr int kBatches = 128, kPerBatch = kCount / kBatches;
  const DeviceArray<const float*> inputs(kBatches,
                                         [&](size_t i) { return values.get() + i * kPerBatch; });
  const DeviceArray<float*> outputs(kBatches, [&](size_t i) { return out.get() + i * kPerBatch; });
  Measure("pointer_arrays", out, [&] {
    BatchedScale<<<dim3(32, kBatches), 256>>>(inputs.get(), outputs.get(), kPerBatch);
  });
}

}  // namespace bench
