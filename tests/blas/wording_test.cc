#include <gtest/gtest.h>

#include "blas/explain.h"
#include "blas/hints.h"
#include "tests/blas/calls.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

Values Gemm(int64_t m, int64_t n, int64_t k, int64_t lda, int64_t ldb) {
  return {{P::m, m}, {P::n, n}, {P::k, k}, {P::lda, lda}, {P::ldb, ldb}, {P::ldc, m}};
}

TEST(Wording, ShowsArithmeticThatCanBeRedone) {
  Values values = Gemm(768, 64, 160, 1024, 160);
  values[P::A] = 0x7f3a40180000;
  const Arguments call = CallOf("cublasSgemm_v2", values);
  const Operand a = OperandOf(call, "A");
  EXPECT_EQ(DescribeCall(call),
            "cublasSgemm(transa=N, transb=N, m=768, n=64, k=160, lda=1024, ldb=160, ldc=768)");
  EXPECT_EQ(DescribeOperand(a), "A = 0x7f3a40180000, m x k = 768 x 160 floats, column-major");
  EXPECT_EQ(DescribeExtent(a), "((k - 1) * lda + m) * 4 = (159 * 1024 + 768) * 4 = 654336 bytes");
  EXPECT_EQ(DescribeOutside(a, 524288), "columns 128 to 159 of A lie outside");
  EXPECT_EQ(OverrunHints(a, 1572864, 2097152),
            std::vector<std::string>{
                "with lda=1024 the allocation holds 512 columns and A starts at column 384, so k "
                "can be at most 128.\n"
                "If A is the last slice of a larger matrix, limit k to the columns that remain."});
}

TEST(Hints, NameTheOneChangeThatFits) {
  Values strided = Gemm(4, 4, 4, 4, 4);
  strided.insert({{P::strideA, 64}, {P::strideB, 16}, {P::batchCount, 3}});
  // clang-format off
  const struct { const char* symbol; Values values; const char* operand; uint64_t size; const char* start; } cases[] = {
      {"cublasSgemm_v2", Gemm(96, 48, 32, 96, 96), "B", 32 * 48 * 4, "with ldb=32, B would fit exactly."},
      {"cublasSgemm_v2", Gemm(10, 5, 30, 30, 30), "A", 10 * 30 * 4, "with transa=T, A would fit exactly."},
      {"cublasDgemm_v2", Gemm(24, 24, 24, 24, 24), "B", 24 * 24 * 4, "with 4-byte elements instead of 8-byte doubles, B would fit exactly. If it holds floats"},
      {"cublasSgemm_v2", Gemm(24, 24, 24, 24, 24), "C", 24 * 24, "with 1-byte elements instead of 4-byte floats, C would fit exactly. The allocation's size may lack a sizeof."},
      {"cublasSaxpy_v2", {{P::n, 1000}, {P::incx, 2}, {P::incy, 1}}, "x", 4000, "with incx=1, x would fit exactly."},
      {"cublasSgemmStridedBatched", strided, "A", 3 * 16 * 4, "with strideA=16, A would fit exactly."},
      {"cublasSgemmStridedBatched", strided, "B", 16 * 4, "with strideB=0, B would fit exactly."},
      {"cublasSgemmStridedBatched", strided, "B", 2 * 16 * 4, "with strideB=16, batchCount can be at most 2."},
  };
  // clang-format on
  for (const auto& c : cases) {
    const std::vector<std::string> hints =
        OverrunHints(OperandOf(c.symbol, c.values, c.operand), 0, c.size);
    ASSERT_FALSE(hints.empty()) << c.start;
    EXPECT_TRUE(hints[0].starts_with(c.start)) << hints[0];
  }
}

}  // namespace
}  // namespace cudaguard::blas
