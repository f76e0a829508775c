#include <cublas_v2.h>
#include <gtest/gtest.h>

#include "blas/known_defects.h"
#include "tests/blas/calls.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

TEST(OperandsOf, FollowsEachRoutinesRules) {
  const Values gemm = {{P::m, 3}, {P::n, 5}, {P::k, 2}, {P::lda, 8}, {P::ldb, 8}, {P::ldc, 8}};
  const auto with = [&](Values changes) {
    changes.insert(gemm.begin(), gemm.end());
    return changes;
  };
  // clang-format off
  const struct { const char* why; const char* symbol; Values values; const char* operand; uint64_t bytes; } cases[] = {
      {"last column is not padded", "cublasSgemm_v2", gemm, "A", 11 * 4},
      {"transposed", "cublasZgemm_v2", with({{P::transa, CUBLAS_OP_C}}), "A", 18 * 16},
      {"legacy letters in either case", "cublasDgemm", with({{P::transa, 't'}, {P::transb, 'N'}}), "A", 18 * 8},
      {"the upper half of an int is noise", "cublasSgemm_v2", with({{P::k, 0x7700000002}}), "A", 11 * 4},
      {"but not of an int64_t", "cublasSscal_v2_64", {{P::n, 1LL << 32}, {P::incx, 1}}, "x", 4ULL << 32},
      {"k = 0 skips A", "cublasSgemm_v2", with({{P::k, 0}}), "A", 0},
      {"k = 0 still writes C", "cublasSgemm_v2", with({{P::k, 0}}), "C", 35 * 4},
      {"m = 0 skips B too", "cublasSgemm_v2", with({{P::m, 0}}), "B", 0},
      {"n = 0 still gives a result", "cublasDdot_v2", {{P::n, 0}}, "result", 8},
      {"negative increment", "cublasSaxpy_v2", {{P::n, 5}, {P::incx, -2}, {P::incy, 1}}, "x", 9 * 4},
      {"nrm2 does nothing backwards", "cublasSnrm2_v2", {{P::n, 5}, {P::incx, -2}}, "x", 0},
      {"zero increment", "cublasSdot_v2", {{P::n, 5}, {P::incy, 1}}, "x", 4},
      {"types from arguments", "cublasGemmEx", with({{P::Atype, CUDA_R_8I}}), "A", 11},
      {"scalars from the compute type", "cublasGemmEx", with({{P::Ctype, CUDA_C_32F}, {P::computeType, CUBLAS_COMPUTE_32F}}), "alpha", 8},
      {"strided", "cublasHgemmStridedBatched", with({{P::strideB, 100}, {P::batchCount, 3}}), "B", 234 * 2},
      {"right side", "cublasStrsm_v2", {{P::side, CUBLAS_SIDE_RIGHT}, {P::m, 3}, {P::n, 5}, {P::lda, 5}, {P::ldb, 3}}, "A", 25 * 4},
      {"lower band", "cublasStbsv_v2", {{P::n, 4}, {P::k, 2}, {P::lda, 3}, {P::incx, 1}}, "A", 10 * 4},
      {"pivots of the whole batch", "cublasDgetrfBatched", {{P::n, 4}, {P::lda, 4}, {P::batchCount, 3}}, "pivots", 12 * 4},
      {"element size as an argument", "cublasSetVector", {{P::n, 3}, {P::elemSize, 12}, {P::incx, 1}, {P::incy, 2}}, "y", 5 * 12},
  };
  // clang-format on
  for (const auto& c : cases) {
    EXPECT_EQ(ExtentOf(OperandOf(c.symbol, c.values, c.operand)).bytes, c.bytes) << c.why;
  }
  for (const Values& invalid : {with({{P::n, -1}}), with({{P::lda, 2}}), with({{P::transb, 7}})}) {
    EXPECT_FALSE(OperandsOf(CallOf("cublasSgemm_v2", invalid), false));
  }
  EXPECT_FALSE(OperandsOf(CallOf("cublasStrsv_v2", {{P::n, 2}, {P::lda, 2}, {P::incx, 0}}), false));
}

TEST(SplitGroups, GivesEachGroupItsOwnSizesAndPointers) {
  const int operations[] = {0, 0}, sizes[] = {2, 6}, counts[] = {3, 4};
  const auto at = [](const void* array) { return reinterpret_cast<int64_t>(array); };
  Values values = {{P::transa, at(operations)}, {P::transb, at(operations)}, {P::A, 0x1000},
                   {P::alpha, 0x2000},          {P::beta, 0x3000},           {P::group_count, 2},
                   {P::group_size, at(counts)}};
  for (const P size : {P::m, P::n, P::k, P::lda, P::ldb, P::ldc}) values[size] = at(sizes);
  const auto split = [&](Values changes) {
    changes.insert(values.begin(), values.end());
    return SplitGroups(CallOf("cublasDgemmGroupedBatched", changes));
  };
  const int negative[] = {-1, 4};
  EXPECT_FALSE(split({{P::group_size, at(negative)}}));
  for (const P array : {P::alpha, P::beta, P::m}) EXPECT_FALSE(split({{array, 0}}));
  const std::vector<Arguments> groups = split({}).value();
  ASSERT_EQ(groups.size(), 2);
  const Operand a = OperandOf(groups[1], "A");
  EXPECT_TRUE(a.Is(kPointerArray));
  EXPECT_EQ(a.address, 0x1000 + 3 * 8);
  EXPECT_EQ(a.batch.value, 4);
  EXPECT_EQ(a.rows.value, 6);
  EXPECT_EQ(at(a.factor.host_value), 0x2000 + 8);
}

TEST(FindKnownDefect, NeedsTheVersionTheGpuAndTheShape) {
  const auto padding = [](const Version& version, int capability, int64_t stride) -> uint64_t {
    const Values values = {{P::m, 4},
                           {P::n, 4},
                           {P::k, 4},
                           {P::lda, 4},
                           {P::ldb, 4},
                           {P::ldc, 4},
                           {P::strideA, stride},
                           {P::strideB, 16},
                           {P::strideC, 16},
                           {P::batchCount, 2}};
    const Operands operands = *OperandsOf(CallOf("cublasSgemmStridedBatched", values), false);
    const KnownDefect* defect = FindKnownDefect(version, operands, [&] { return capability; });
    return defect != nullptr ? defect->padding : 0;
  };
  EXPECT_EQ(padding({13, 1, 0}, 120, 0), 65536);
  EXPECT_EQ(padding({13, 6, 0}, 121, 15), 65536);
  EXPECT_EQ(padding({13, 1, 0}, 120, 16), 0);
  EXPECT_EQ(padding({13, 1, 0}, 90, 0), 0);
  EXPECT_EQ(padding({13, 6, 1}, 120, 0), 0);
}

}  // namespace
}  // namespace cudaguard::blas
