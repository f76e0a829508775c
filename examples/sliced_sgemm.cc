// SGEMM on the last three columns of A, a slice that ends exactly at A's last element. When such a
// program dies in a later free, its author cannot tell whose fault it is.
// With --bug, k is 4 and the slice passes A's end by one column.
#include <cublas_v2.h>
#include <cuda.h>

#include <vector>

#include "examples/example.h"

namespace {

constexpr int kRows = 2483, kColumns = 131, kFirstColumn = 128, kRounds = 5;

struct Matrix {
  Matrix(int rows, int columns, float value) : host(static_cast<size_t>(rows) * columns, value) {
    CHECK(cuMemAlloc(&address, bytes()));
    CHECK(cuMemcpyHtoD(address, host.data(), bytes()));
  }
  size_t bytes() const { return host.size() * sizeof(float); }
  float* device() const { return reinterpret_cast<float*>(address); }

  std::vector<float> host;
  CUdeviceptr address = 0;
};

void MultiplySlice(cublasHandle_t blas, const Matrix& a, const Matrix& b, Matrix& c, int k) {
  const int m = kRows;
  const float one = 1, zero = 0, *slice = a.device() + kFirstColumn * m;
  const cublasOperation_t n = CUBLAS_OP_N;
  cublasSgemm(blas, n, n, m, m, k, &one, slice, m, b.device(), k, &zero, c.device(), m);  // BUG
  CHECK(cuMemcpyDtoH(c.host.data(), c.address, c.bytes()));
}

}  // namespace

int main(int argc, char** argv) {
  const bool bug = HasFlag(argc, argv, "--bug");
  const int k = bug ? 4 : 3;
  CUdevice device;
  CUcontext context;
  cublasHandle_t blas;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuCtxCreate(&context, nullptr, 0, device));
  CHECK(cublasCreate(&blas));

  bool right = true;
  std::vector<CUdeviceptr> first_round;
  for (int round = 0; round < kRounds; ++round) {
    const Matrix b(k, kRows, 2);
    Matrix c(kRows, kRows, 0);
    const Matrix a(kRows, kColumns, round + 1);
    if (round == 0) first_round = {b.address, c.address, a.address};
    if (round == 1) {
      for (CUdeviceptr address : first_round) CHECK(cuMemFree(address));
    }
    MultiplySlice(blas, a, b, c, k);
    right &= c.host == std::vector<float>(c.host.size(), 2 * k * (round + 1));
  }
  CHECK(cublasDestroy(blas));
  CHECK(cuCtxDestroy(context));
  return Verdict(right, bug);
}
