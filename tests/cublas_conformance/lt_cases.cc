#include <cublasLt.h>
#include <cuda.h>

#include <memory>

#include "blas/explain.h"
#include "blas/lt_operands.h"
#include "tests/cublas_conformance/cases.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

// An 8-bit result that saturates hides its inputs. With inputs of 1, this k and floats below 2,
// alpha * k + beta * C + bias is at most 36: short of 127, and of the 90 that D holds beforehand.
constexpr int64_t kIntegerDepth = 16;

struct Variant {
  cudaDataType input = CUDA_R_16F, output = CUDA_R_16F;
  int multiple = 8;  // Of every size.
  cublasLtOrder_t order = CUBLASLT_ORDER_COL;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  cublasLtPointerMode_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  cublasLtBatchMode_t batch_mode = CUBLASLT_BATCH_MODE_STRIDED;
  cublasLtMatmulMatrixScale_t scale_mode = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  bool transform = false;
};

const std::map<std::string, Variant>& Variants() {
  // clang-format off
  static const std::map<std::string, Variant> variants = {
      {"float", {CUDA_R_32F, CUDA_R_32F, 1}},
      {"double", {CUDA_R_64F, CUDA_R_64F, 1}},
      {"half to float", {CUDA_R_16F, CUDA_R_32F, 1}},
      {"half to float bias", {.output = CUDA_R_32F, .epilogue = CUBLASLT_EPILOGUE_BIAS}},
      {"row-major", {CUDA_R_32F, CUDA_R_32F, 1, CUBLASLT_ORDER_ROW}},
      {"pointer arrays", {.batch_mode = CUBLASLT_BATCH_MODE_POINTER_ARRAY}},
      {"device scalars", {.pointer_mode = CUBLASLT_POINTER_MODE_DEVICE}},
      {"alpha vector", {.input = CUDA_R_8I, .output = CUDA_R_8I, .multiple = 16, .pointer_mode = CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST}},
      {"alpha and beta vectors", {.input = CUDA_R_8I, .output = CUDA_R_8I, .multiple = 16, .pointer_mode = CUBLASLT_POINTER_MODE_DEVICE_VECTOR}},
      {"relu gradient alone", {.epilogue = CUBLASLT_EPILOGUE_DRELU}},
      {"gelu gradient alone", {.epilogue = CUBLASLT_EPILOGUE_DGELU}},
      {"bias", {.epilogue = CUBLASLT_EPILOGUE_BIAS}},
      {"relu mask", {.epilogue = CUBLASLT_EPILOGUE_RELU_AUX_BIAS}},
      {"gelu input", {.epilogue = CUBLASLT_EPILOGUE_GELU_AUX_BIAS}},
      {"relu gradient", {.epilogue = CUBLASLT_EPILOGUE_DRELU_BGRAD}},
      {"gelu gradient", {.epilogue = CUBLASLT_EPILOGUE_DGELU_BGRAD}},
      {"bias gradient of A", {.epilogue = CUBLASLT_EPILOGUE_BGRADA}},
      {"bias gradient of B", {.epilogue = CUBLASLT_EPILOGUE_BGRADB}},
      {"integer bias", {.input = CUDA_R_8I, .output = CUDA_R_8I, .multiple = 16, .epilogue = CUBLASLT_EPILOGUE_BIAS}},
      {"8-bit", {CUDA_R_8F_E4M3, CUDA_R_16BF, 16}},
      {"8-bit bias", {.input = CUDA_R_8F_E4M3, .output = CUDA_R_32F, .multiple = 16, .epilogue = CUBLASLT_EPILOGUE_BIAS}},
      {"8-bit scale vectors", {.input = CUDA_R_8F_E4M3, .output = CUDA_R_16BF, .multiple = 16, .scale_mode = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F}},
      {"transform to rows", {.input = CUDA_R_32F, .output = CUDA_R_32F, .multiple = 1, .order = CUBLASLT_ORDER_ROW, .transform = true}},
      {"transform to tiles", {.input = CUDA_R_8I, .output = CUDA_R_8I, .multiple = 4, .order = CUBLASLT_ORDER_COL32, .transform = true}},
  };
  // clang-format on
  return variants;
}

template <typename Handle, typename Attribute, typename Value>
void Set(cublasStatus_t (*setter)(Handle, Attribute, const void*, size_t), Handle handle,
         Attribute attribute, Value value) {
  setter(handle, attribute, &value, sizeof value);
}

class Problem {
 public:
  Problem(const Variant& variant, Random& random)
      : variant_(variant), random_(random), batch_(Between(random, 1, 2)) {
    const bool integers = variant.input == CUDA_R_8I;
    const int64_t m = Size(), n = Size(), k = integers ? kIntegerDepth : Size();
    const cudaDataType scale = variant.input == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
    if (variant.transform) {
      cublasLtMatrixTransformDescInit(&transform_, scale);
      InitLayout(a_, variant.input, m, n, CUBLASLT_ORDER_COL);
      InitLayout(b_, variant.input, m, n, CUBLASLT_ORDER_COL);
      InitLayout(d_, variant.output, m, n, variant.order);
      return;
    }
    cublasLtMatmulDescInit(&matmul_,
                           scale == CUDA_R_64F ? CUBLAS_COMPUTE_64F
                           : integers          ? CUBLAS_COMPUTE_32I
                                               : CUBLAS_COMPUTE_32F,
                           scale);
    const bool transa = ElementOf(variant.input).bits == 8;
    const bool transb = variant.epilogue == CUBLASLT_EPILOGUE_BGRADB;
    InitLayout(a_, variant.input, transa ? k : m, transa ? m : k, variant.order);
    InitLayout(b_, variant.input, transb ? n : k, transb ? k : n, variant.order);
    InitLayout(d_, variant.output, m, n, variant.order);
    SetMatmul(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{transa});
    SetMatmul(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{transb});
    SetMatmul(CUBLASLT_MATMUL_DESC_EPILOGUE, variant.epilogue);
    SetMatmul(CUBLASLT_MATMUL_DESC_POINTER_MODE, variant.pointer_mode);
    SetMatmul(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, variant.scale_mode);
    SetMatmul(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, variant.scale_mode);
    const int64_t padded = (std::max(m, n) + 127) / 128 * 128;
    if (variant.epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
      SetMatmul(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, padded);
      SetMatmul(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, padded);
      SetMatmul(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, padded * n);
    }
  }

  Operands Describe() {
    static const Library library{
        .get_layout_attribute = cublasLtMatrixLayoutGetAttribute,
        .get_matmul_attribute = cublasLtMatmulDescGetAttribute,
        .get_transform_attribute = cublasLtMatrixTransformDescGetAttribute};
    const Signature signature =
        Signature::Find(variant_.transform ? "cublasLtMatrixTransform" : "cublasLtMatmul").value();
    Arguments arguments{&signature};
    const std::map<Parameter, const void*> values = {
        {P::computeDesc, variant_.transform ? static_cast<void*>(&transform_) : &matmul_},
        {P::Adesc, &a_},
        {P::Bdesc, &b_},
        {P::Cdesc, &d_},
        {P::Ddesc, &d_},
        {P::A, this},
        {P::B, this},
        {P::alpha, this},
        {P::beta, this}};
    for (const auto& [parameter, value] : values) {
      if (arguments.Has(parameter)) arguments.Word(parameter) = reinterpret_cast<uint64_t>(value);
    }
    if (variant_.input == CUDA_R_8F_E4M3) Bind({{"A_SCALE", 256}, {"B_SCALE", 256}});
    Operands operands = LtOperandsOf(arguments, library).value();
    std::erase_if(operands, [](const Operand& operand) {
      return absl::string_view(operand.name).find("AMAX") != absl::string_view::npos;
    });
    return operands;
  }

  Returned Call(Addresses addresses) {
    static cublasLtHandle_t lt = nullptr;
    static CUdeviceptr workspace = 0;
    constexpr size_t kWorkspaceBytes = 32 << 20;
    if (lt == nullptr) {
      cublasLtCreate(&lt);
      cuMemAlloc(&workspace, kWorkspaceBytes);
    }
    const auto at = [&](const char* name) { return reinterpret_cast<void*>(addresses[name]); };
    if (variant_.transform) {
      return {cublasLtMatrixTransform(lt, &transform_, at("alpha"), at("A"), &a_, at("beta"),
                                      at("B"), &b_, at("C"), &d_, nullptr)};
    }
    Bind(addresses);
    return {cublasLtMatmul(lt, &matmul_, at("alpha"), at("A"), &a_, at("B"), &b_, at("beta"),
                           at("C"), &d_, at("D"), &d_, nullptr, reinterpret_cast<void*>(workspace),
                           kWorkspaceBytes, nullptr)};
  }

 private:
  int64_t Size() { return Between(random_, 1, 96 / variant_.multiple) * variant_.multiple; }

  template <typename Value>
  void SetMatmul(cublasLtMatmulDescAttributes_t attribute, Value value) {
    Set(cublasLtMatmulDescSetAttribute, &matmul_, attribute, value);
  }

  void Bind(Addresses addresses) {
    SetMatmul(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses["bias"]);
    SetMatmul(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, addresses["aux"]);
    SetMatmul(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, addresses["A_SCALE"]);
    SetMatmul(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, addresses["B_SCALE"]);
  }

  void InitLayout(cublasLtMatrixLayoutOpaque_t& layout, cudaDataType type, int64_t rows,
                  int64_t columns, cublasLtOrder_t order) {
    const bool row_major = order == CUBLASLT_ORDER_ROW;
    const int64_t least = order == CUBLASLT_ORDER_COL32 ? 32 * rows : row_major ? columns : rows;
    const int64_t step = least + Between(random_, 0, 1) * 32;
    cublasLtMatrixLayoutInit(&layout, type, rows, columns, step);
    const auto set = [&](auto attribute, auto value) {
      Set(cublasLtMatrixLayoutSetAttribute, &layout, attribute, value);
    };
    set(CUBLASLT_MATRIX_LAYOUT_ORDER, order);
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_);
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, variant_.batch_mode);
    if (variant_.batch_mode == CUBLASLT_BATCH_MODE_STRIDED) {
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step * (row_major ? rows : columns));
    }
  }

  Variant variant_;
  Random& random_;
  int32_t batch_;
  cublasLtMatmulDescOpaque_t matmul_{};
  cublasLtMatrixTransformDescOpaque_t transform_{};
  cublasLtMatrixLayoutOpaque_t a_{}, b_{}, d_{};
};

}  // namespace

std::vector<std::string> LtVariants() {
  std::vector<std::string> names;
  for (const auto& [name, variant] : Variants()) names.push_back(name);
  return names;
}

Case LtCase(const std::string& variant, Random& random) {
  const auto problem = std::make_shared<Problem>(Variants().at(variant), random);
  Case test{"cublasLt " + variant, problem->Describe(),
            [problem](const Addresses& addresses) { return problem->Call(addresses); }};
  if (const Variant& v = Variants().at(variant); v.input == CUDA_R_8I && !v.transform) {
    test.largest_integer = 1;
  }
  for (const Operand& operand : test.operands) {
    if (operand.layout != Layout::kVector) test.text += "; " + DescribeExtent(operand);
  }
  return test;
}

}  // namespace cudaguard::blas
