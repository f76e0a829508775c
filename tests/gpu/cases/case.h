// A case starts with `kind: K` or `kind: K1|K2`. Run bare it has that bug, issued by the line
// marked BUG and, in a kernel of its own, committed on the line marked ACCESS. Run with `fixed` it
// is correct. One of `kind: none` is only ever correct. `(warning)` accepts a warning for an error.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CU(call) \
  if (int e_ = (call)) printf("line %d: status %d\n", __LINE__, e_), exit(1)
#define EXPECT(ok) \
  if (!(ok)) printf("line %d: failed %s\n", __LINE__, #ok), exit(1)

inline float* filled(size_t count, float value) {
  std::vector<float> host(count, value);
  float* device = nullptr;
  cudaMalloc(&device, count * sizeof(float));
  cudaMemcpy(device, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  return device;
}
