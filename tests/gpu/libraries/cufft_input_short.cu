// The input lacks its last value, a read that stays within alignment slack.
#include <cufft.h>

#include <cstring>

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && !strcmp(argv[1], "fixed");
  constexpr int kCount = 250;
  const size_t bytes = (kCount - !fixed) * sizeof(cufftComplex);
  cufftComplex *in, *out, one = {1, 0}, last = {};
  cudaMalloc(&in, bytes);
  cudaMalloc(&out, kCount * sizeof(cufftComplex));
  cudaMemset(in, 0, bytes);
  cudaMemcpy(in, &one, sizeof(one), cudaMemcpyHostToDevice);
  cufftHandle plan;
  cufftPlan1d(&plan, kCount, CUFFT_C2C, 1);
  cufftExecC2C(plan, in, out, CUFFT_FORWARD);  // BUG
  cudaMemcpy(&last, out + kCount - 1, sizeof(last), cudaMemcpyDeviceToHost);
  return fixed && last.x != 1;
}
