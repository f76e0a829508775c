// kind: none
// As in PyTorch's dropout, one word is a number or, in a graph, a pointer to it.
#include <cstdint>

#include "case.h"

union Offset {
  uint64_t value;
  const float* pointer;
};

__global__ void store(float* out, Offset offset, bool is_pointer) {
  *out = is_pointer ? *offset.pointer : offset.value;
}

int main() {
  float *out = filled(1, 0), got = 0;
  for (const uint64_t value : {uint64_t{4}, uint64_t{3} << 30, uint64_t{1} << 39}) {
    store<<<1, 1>>>(out, Offset{value}, false);
    CU(cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost));
    EXPECT(got == value);
  }
  Offset indirect;
  indirect.pointer = filled(1, 7);
  store<<<1, 1>>>(out, indirect, true);
  CU(cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost));
  EXPECT(got == 7);
}
