#include "blas/lt_operands.h"

#include <gtest/gtest.h>

#include <string>

#include "tests/blas/calls.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

// D = A * B + C, all 40 x 33 halves until a test changes that.
class LtMatmul : public testing::Test {
 protected:
  LtMatmul() {
    cublasLtMatmulDescInit(&matmul_, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    for (auto* layout : {&a_, &others_}) cublasLtMatrixLayoutInit(layout, CUDA_R_16F, 40, 33, 64);
  }

  void Set(cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    ASSERT_EQ(cublasLtMatrixLayoutSetAttribute(&a_, attribute, &value, sizeof value), 0);
  }
  void SetOthers(cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    ASSERT_EQ(cublasLtMatrixLayoutSetAttribute(&others_, attribute, &value, sizeof value), 0);
  }
  void Set(cublasLtMatmulDescAttributes_t attribute, auto value) {
    ASSERT_EQ(cublasLtMatmulDescSetAttribute(&matmul_, attribute, &value, sizeof value), 0);
  }

  // Where the last operand of that name ends; every address is 0.
  uint64_t End(const std::string& name) {
    const auto at = [](const void* descriptor) { return reinterpret_cast<int64_t>(descriptor); };
    const Arguments call = CallOf("cublasLtMatmul", {{P::computeDesc, at(&matmul_)},
                                                     {P::Adesc, at(&a_)},
                                                     {P::Bdesc, at(&others_)},
                                                     {P::Cdesc, describes_c_ ? at(&others_) : 0},
                                                     {P::Ddesc, at(&others_)}});
    const Operands operands =
        LtOperandsOf(call, {.get_layout_attribute = cublasLtMatrixLayoutGetAttribute,
                            .get_matmul_attribute = cublasLtMatmulDescGetAttribute})
            .value();
    uint64_t end = 0;
    for (const Operand& operand : operands) {
      if (operand.name == name) end = operand.address + ExtentOf(operand).bytes;
    }
    return end;
  }

  bool describes_c_ = true;

 private:
  cublasLtMatmulDescOpaque_t matmul_{};
  cublasLtMatrixLayoutOpaque_t a_{}, others_{};
};

TEST_F(LtMatmul, Orders) {
  EXPECT_EQ(End("A"), (32 * 64 + 40) * 2);
  Set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  EXPECT_EQ(End("A"), (39 * 64 + 33) * 2);
  Set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_COL32);
  Set(CUBLASLT_MATRIX_LAYOUT_LD, int64_t{2048});
  EXPECT_EQ(End("A"), (2048 + 39 * 32 + 1) * 2);
}

TEST_F(LtMatmul, AnInputMayRepeatOneColumn) {
  Set(CUBLASLT_MATRIX_LAYOUT_LD, int64_t{0});
  EXPECT_EQ(End("A"), 40 * 2);
}

TEST_F(LtMatmul, TheImaginaryPlaneIsAnOperandOfItsOwn) {
  Set(CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_C_16F);
  Set(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, int64_t{10000});
  EXPECT_EQ(End("A"), 10000 + (32 * 64 + 40) * 2);
}

TEST_F(LtMatmul, Epilogues) {
  EXPECT_EQ(End("bias"), 0);
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BGRADB);
  EXPECT_EQ(End("bias"), 33 * 2);
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_AUX_BIAS);
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{128});
  Set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_32F);
  EXPECT_EQ(End("bias"), 40 * 4);
  EXPECT_EQ(End("aux"), (32 * 128 + 40) / 8);
}

TEST_F(LtMatmul, TheBiasOfAnIntegerProductHasTheScaleType) {
  Set(CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_R_8I);
  SetOthers(CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_R_8I);
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  for (const cublasComputeType_t type : {CUBLAS_COMPUTE_32I, CUBLAS_COMPUTE_32I_PEDANTIC}) {
    Set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, type);
    EXPECT_EQ(End("bias"), 40 * 4) << type;
  }
}

TEST_F(LtMatmul, WithoutADescriptorCIsLaidOutLikeD) {
  describes_c_ = false;
  EXPECT_EQ(End("C"), (32 * 64 + 40) * 2);
}

TEST_F(LtMatmul, WithoutBetaThereIsNoC) {
  Set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO);
  EXPECT_EQ(End("alpha"), 40 * 4);
  EXPECT_EQ(End("C"), 0);
}

}  // namespace
}  // namespace cudaguard::blas
