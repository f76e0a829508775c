#include "blas/lt_operands.h"

#include <algorithm>
#include <utility>

#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

// Reads attributes through the library's own getter, since descriptors are opaque.
template <typename Handle, typename Attribute>
class Descriptor {
 public:
  using Getter = cublasStatus_t (*)(Handle, Attribute, void*, size_t, size_t*);
  Descriptor(Getter getter, int64_t handle)
      : getter_(getter), handle_(reinterpret_cast<Handle>(handle)) {}

  explicit operator bool() const { return getter_ != nullptr && handle_ != nullptr; }

  // `absent` stands in for an attribute that this version of the library lacks.
  int32_t Int(Attribute attribute, int32_t absent = 0) const { return Get(attribute, absent); }
  int64_t Long(Attribute attribute) const { return Get(attribute, int64_t{0}); }
  uint64_t Address(Attribute attribute) const { return Get(attribute, uint64_t{0}); }

 private:
  template <typename T>
  T Get(Attribute attribute, T absent) const {
    T value = absent;
    size_t written = 0;
    const cublasStatus_t status = getter_(handle_, attribute, &value, sizeof value, &written);
    return status == CUBLAS_STATUS_SUCCESS ? value : absent;
  }

  Getter getter_;
  Handle handle_;
};
using MatmulDescriptor = Descriptor<cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t>;

// A matrix as its layout describes it, before that is turned into memory order.
struct Matrix {
  Operand operand;
  int64_t rows = 0, columns = 0;
  int64_t plane_offset = 0;
};

// Tiles are 32 columns wide and `height` rows high.
void SetTiles(Matrix& matrix, int64_t height) {
  Operand& operand = matrix.operand;
  if (matrix.rows <= 0 || matrix.columns <= 0) return;
  const int64_t before_last_tile =
      (std::min<int64_t>(matrix.rows, INT32_MAX) - 1) / height * height;
  operand.layout = Layout::kTiles;
  operand.rows = {nullptr, before_last_tile * 32 + (matrix.columns - 1) % 32 + 1};
  operand.columns = {"groups", (matrix.columns - 1) / 32 + 1};
  if (height > 1) operand.traits |= kLowerBound;
}

class Collector {
 public:
  Collector(const Arguments& arguments, const Library& library)
      : arguments_(arguments), library_(library) {
    operands_.reserve(8);
  }

  std::optional<Operands> Matmul() && {
    const MatmulDescriptor matmul(library_.get_matmul_attribute, arguments_[P::computeDesc]);
    if (!matmul) return std::nullopt;
    const Matrix a = Read(P::A, P::Adesc, kAlwaysLoaded), b = Read(P::B, P::Bdesc, kAlwaysLoaded);
    const Matrix d = Read(P::D, P::Ddesc, kWritten | kExclusive);
    if (rejected_) return std::nullopt;
    if (d.rows == 0 || d.columns == 0) return Operands();

    const Element scale = ElementOf(matmul.Int(CUBLASLT_MATMUL_DESC_SCALE_TYPE));
    const int32_t mode = matmul.Int(CUBLASLT_MATMUL_DESC_POINTER_MODE);
    const bool vector_alpha = mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
    const Factor alpha = AddScalar(P::alpha, scale, mode == CUBLASLT_POINTER_MODE_HOST);
    if (vector_alpha) operands_.back().columns = {"m", d.rows};
    if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST) {
      SetBatch(d, matmul.Long(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE));
    }
    if (mode != CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) {
      const bool on_host = mode == CUBLASLT_POINTER_MODE_HOST ||
                           mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
      const Factor beta = AddScalar(P::beta, scale, on_host);
      if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR) operands_.back().columns = {"m", d.rows};
      const Parameter layout = arguments_[P::Cdesc] != 0 ? P::Cdesc : P::Ddesc;
      Add(Read(P::C, layout, kMayBeOutput | kOptional), beta);
    }
    Add(a, alpha);
    Add(b, alpha);
    Add(d, {});
    AddEpilogue(matmul, a, d, scale);
    if (a.operand.element.bits <= 8) AddScales(matmul, a, b, d);
    const int64_t claimed = arguments_[P::workspaceSizeInBytes];
    AddVector("workspace", arguments_[P::workspace], kByte,
              {"workspaceSizeInBytes", claimed < 0 ? INT64_MAX : claimed}, kWritten);
    return Finish();
  }

  std::optional<Operands> Transform() && {
    const Descriptor transform(library_.get_transform_attribute, arguments_[P::computeDesc]);
    if (!transform) return std::nullopt;
    const Matrix c = Read(P::C, P::Cdesc, kWritten);
    if (c.rows == 0 || c.columns == 0) return Finish();
    const Element scale = ElementOf(transform.Int(CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE));
    const bool on_host =
        transform.Int(CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE) == CUBLASLT_POINTER_MODE_HOST;
    // Either input may be left out, and its scalar with it.
    if (arguments_[P::A] != 0) Add(Read(P::A, P::Adesc, 0), AddScalar(P::alpha, scale, on_host));
    if (arguments_[P::B] != 0) Add(Read(P::B, P::Bdesc, 0), AddScalar(P::beta, scale, on_host));
    Add(c, {});
    return Finish();
  }

 private:
  std::optional<Operands> Finish() {
    const auto valid = [](const Operand& operand) {
      const bool broadcast = operand.step.value == 0 && !operand.Is(kWritten);
      return std::min({operand.rows.value, operand.columns.value, operand.batch.value}) >= 0 &&
             (operand.rows.value == 0 || broadcast || HasValidStep(operand));
    };
    if (rejected_ || !std::ranges::all_of(operands_, valid)) return std::nullopt;
    return std::move(operands_);
  }

  Matrix Read(Parameter pointer, Parameter description, uint16_t traits) {
    const Descriptor layout(library_.get_layout_attribute, arguments_[description]);
    if (!layout) {
      rejected_ = true;
      return {};
    }
    Matrix matrix{.rows = layout.Long(CUBLASLT_MATRIX_LAYOUT_ROWS),
                  .columns = layout.Long(CUBLASLT_MATRIX_LAYOUT_COLS)};
    Operand& operand = matrix.operand;
    operand = {.name = kParameters[pointer].name,
               .address = static_cast<uint64_t>(arguments_[pointer]),
               .element = ElementOf(layout.Int(CUBLASLT_MATRIX_LAYOUT_TYPE, -1)),
               .layout = Layout::kMatrix,
               .traits = traits,
               .rows = {"rows", matrix.rows},
               .columns = {"cols", matrix.columns},
               .step = {"ld", layout.Long(CUBLASLT_MATRIX_LAYOUT_LD)},
               .batch = {"batch_count", layout.Int(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)}};
    if (operand.element.complex) {
      matrix.plane_offset = layout.Long(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET);
    }
    if (operand.batch.value != 1) {
      operand.stride = {"batch_offset", layout.Long(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
    }
    if (const int32_t mode = layout.Int(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE);
        mode == CUBLASLT_BATCH_MODE_POINTER_ARRAY) {
      operand.traits |= kPointerArray;
    } else if (mode != CUBLASLT_BATCH_MODE_STRIDED) {
      rejected_ = true;  // A newer mode, in which even the sizes may mean something else.
    }
    switch (layout.Int(CUBLASLT_MATRIX_LAYOUT_ORDER)) {
      case CUBLASLT_ORDER_COL:
        break;
      case CUBLASLT_ORDER_ROW:
        operand.layout = Layout::kRowMajor;
        std::swap(operand.rows, operand.columns);
        break;
      case CUBLASLT_ORDER_COL32:
        SetTiles(matrix, 1);
        break;
      case CUBLASLT_ORDER_COL4_4R2_8C:
        SetTiles(matrix, 8);
        break;
      case CUBLASLT_ORDER_COL32_2R_4R4:
        SetTiles(matrix, 32);
        break;
      default:
        operand.element = {};
    }
    return matrix;
  }

  void Add(Matrix matrix, const Factor& factor) {
    Operand& operand = matrix.operand;
    operand.factor = factor;
    if (matrix.plane_offset != 0) {
      // cublasLtMatrixTransform counts a planar batch's stride in other units than documented.
      operand.traits |= kLowerBound;
      operand.element = operand.Is(kPointerArray) ? Element() : RealPart(operand.element);
      operands_.push_back(operand);
      operand.address += matrix.plane_offset;
    }
    operands_.push_back(operand);
  }

  Factor AddScalar(Parameter scalar, const Element& element, bool on_host) {
    const char* name = kParameters[scalar].name;
    AddVector(name, arguments_[scalar], element, {}, on_host ? kOnHost : 0);
    return {name, on_host ? arguments_.As<const void*>(scalar) : nullptr, element};
  }

  void AddVector(const char* name, uint64_t address, const Element& element, const Term& length,
                 uint16_t traits) {
    operands_.push_back({.name = name,
                         .address = address,
                         .element = element,
                         .traits = static_cast<uint16_t>(traits | kOptional),
                         .columns = length});
  }

  // Gives the latest operand one member for each of the output's.
  void SetBatch(const Matrix& d, int64_t stride) {
    operands_.back().batch = d.operand.batch;
    operands_.back().stride = {"batch_stride", stride};
    if (d.operand.Is(kPointerArray)) operands_.back().element = {};
  }

  void AddEpilogue(const MatmulDescriptor& matmul, const Matrix& a, const Matrix& d,
                   const Element& scale) {
    // cublasLtEpilogue_t is made of these bits.
    constexpr int32_t kAuxiliary = CUBLASLT_EPILOGUE_RELU_AUX & ~CUBLASLT_EPILOGUE_RELU;
    constexpr int32_t kReluGradient = CUBLASLT_EPILOGUE_DRELU & ~kAuxiliary;
    constexpr int32_t kGeluGradient = CUBLASLT_EPILOGUE_DGELU & ~kAuxiliary;
    constexpr int32_t kBiasGradient = (CUBLASLT_EPILOGUE_DRELU_BGRAD & ~CUBLASLT_EPILOGUE_DRELU) |
                                      CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB;
    const int32_t epilogue = matmul.Int(CUBLASLT_MATMUL_DESC_EPILOGUE);
    const auto has = [epilogue](int32_t bits) { return (epilogue & bits) != 0; };
    const auto type_or = [&](cublasLtMatmulDescAttributes_t attribute, const Element& usual) {
      const int32_t type = matmul.Int(attribute, -1);
      return type == -1 ? usual : ElementOf(type);
    };
    if (has(CUBLASLT_EPILOGUE_BIAS | kBiasGradient)) {
      Element usual = d.operand.element;
      if (a.operand.element.bits <= 8 && usual.bits != 16) {
        const int32_t compute = matmul.Int(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
        const bool integers =
            compute == CUBLAS_COMPUTE_32I || compute == CUBLAS_COMPUTE_32I_PEDANTIC;
        usual = integers ? scale : ElementOf(CUDA_R_16BF);
      }
      AddVector("bias", matmul.Address(CUBLASLT_MATMUL_DESC_BIAS_POINTER),
                type_or(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, usual),
                has(CUBLASLT_EPILOGUE_BGRADB) ? Term{"n", d.columns} : Term{"m", d.rows},
                has(kBiasGradient) ? kWritten : 0);
      SetBatch(d, matmul.Long(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE));
    }
    if (!has(kAuxiliary)) return;
    const bool mask = has(CUBLASLT_EPILOGUE_RELU | kReluGradient);
    AddVector("aux", matmul.Address(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER),
              mask ? kBit : type_or(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, d.operand.element),
              {"n", d.columns}, has(kReluGradient | kGeluGradient) ? kMayBeOutput : kWritten);
    operands_.back().layout = Layout::kMatrix;
    operands_.back().rows = {"m", d.rows};
    operands_.back().step = {"aux_ld", matmul.Long(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD)};
    SetBatch(d, matmul.Long(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE));
  }

  // The scale factors and maxima that go with 8-bit and 4-bit inputs.
  void AddScales(const MatmulDescriptor& matmul, const Matrix& a, const Matrix& b,
                 const Matrix& d) {
    const Element single = ElementOf(CUDA_R_32F);
    const auto add = [&](const char* name, auto pointer, auto mode, const Matrix& scaled,
                         const Term& outer, uint16_t traits) {
      const uint64_t address = matmul.Address(pointer);
      if (address == 0) return;
      // One factor for each block. Their padding, which depends on the mode, is left out.
      const auto blocks = [&](const Element& element, uint64_t size) {
        const uint64_t count = static_cast<uint64_t>(scaled.rows) * scaled.columns / size;
        AddVector(name, address, element, {"blocks", static_cast<int64_t>(count)},
                  traits | kLowerBound);
      };
      switch (matmul.Int(mode)) {
        case CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F:
          return AddVector(name, address, single, {}, traits);
        case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F:
          return AddVector(name, address, single, outer, traits);
        case CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3:
          return blocks(kByte, 16);
        case CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0:
          return blocks(kByte, 32);
        case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
          return blocks(single, 128);
        case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
          return blocks(single, uint64_t{128} * 128);
        default:
          return AddVector(name, address, {}, {}, traits);
      }
    };
#define CUDAGUARD_SCALE(of) \
#of "_SCALE", CUBLASLT_MATMUL_DESC_##of##_SCALE_POINTER, CUBLASLT_MATMUL_DESC_##of##_SCALE_MODE
    add(CUDAGUARD_SCALE(A), a, {"m", d.rows}, 0);
    add(CUDAGUARD_SCALE(B), b, {"n", d.columns}, 0);
    add(CUDAGUARD_SCALE(C), d, {}, 0);
    add(CUDAGUARD_SCALE(D), d, {}, 0);
    add(CUDAGUARD_SCALE(EPILOGUE_AUX), d, {}, 0);
    add(CUDAGUARD_SCALE(D_OUT), d, {}, kWritten);
#undef CUDAGUARD_SCALE
    AddVector("AMAX_D", matmul.Address(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER), single, {}, kWritten);
    AddVector("EPILOGUE_AUX_AMAX", matmul.Address(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER),
              single, {}, kWritten);
  }

  const Arguments& arguments_;
  const Library& library_;
  Operands operands_;
  bool rejected_ = false;
};

}  // namespace

std::optional<Operands> LtOperandsOf(const Arguments& arguments, const Library& library) {
  Collector collector(arguments, library);
  return arguments.Has(P::D) ? std::move(collector).Matmul() : std::move(collector).Transform();
}

}  // namespace cudaguard::blas
