#include <cublas_v2.h>
#include <dlfcn.h>

#include <bit>
#include <cstring>
#include <tuple>

#include "blas/call_operands.h"
#include "blas/extent.h"
#include "tests/cublas_conformance/cases.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

// A grouped call has this many groups, all of one shape.
constexpr int kGroups = 2;

cublasHandle_t Handle() {
  static cublasHandle_t handle = nullptr;
  if (handle == nullptr) cublasCreate(&handle);
  return handle;
}

struct Precision {
  cudaDataType data, scalar;
  cublasComputeType_t compute;
};

Precision RandomPrecision(const Signature& signature, Random& random) {
  constexpr Precision kChoices[] = {
      {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},  {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
      {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F}, {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
      {CUDA_C_64F, CUDA_C_64F, CUBLAS_COMPUTE_64F},  {CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F}};
  const cudaDataType named = signature.symbol().types.input;
  if (named == CUDA_C_32F) return kChoices[5];
  return kChoices[Between(random, 0, named == CUDA_R_32F ? 2 : 5)];
}

int64_t RandomValue(const Signature& signature, Parameter parameter, const Precision& precision,
                    int64_t largest, Random& random) {
  const std::string& api = signature.api();
  const bool real_result = api.starts_with("cublasNrm2") || api.starts_with("cublasAsum");
  const auto real = [&](cudaDataType type) {
    if (!real_result || !ElementOf(type).complex) return type;
    return type == CUDA_C_32F ? CUDA_R_32F : CUDA_R_64F;
  };
  // clang-format off
  switch (parameter) {
    case P::handle: return reinterpret_cast<int64_t>(Handle());
    case P::elemSize: return 4 << Between(random, 0, 1);
    case P::batchCount: case P::group_size: return Between(random, 1, 3);
    case P::group_count: return kGroups;
    case P::k: case P::kl: case P::ku: return Between(random, 1, largest);
    case P::diag: return CUBLAS_DIAG_NON_UNIT;
    case P::computeType: return precision.compute;
    case P::algo: return CUBLAS_GEMM_DEFAULT;
    case P::C_mult: return 1;
    case P::C_shift: return 3;
    case P::alphaType: return precision.scalar;
    case P::resultType: return real(precision.data);
    case P::executionType: return real(precision.scalar);
    default: break;
  }
  // clang-format on
  switch (kParameters[parameter].role) {
    case Role::kSize:
      return Between(random, 2, largest);
    case Role::kStep:
      return 1 << 20;  // For now.
    case Role::kDataType:
      return precision.data;
    case Role::kOperation:
      if (api.find("gels") != std::string::npos) return CUBLAS_OP_N;
      return Between(random, 0, 1) *
             (api.find("her") != std::string::npos ? CUBLAS_OP_C : CUBLAS_OP_T);
    case Role::kFill:
    case Role::kSide:
      return Between(random, 0, 1);
    default:
      return 0;
  }
}

void Set(Arguments& arguments, Parameter parameter, int64_t value) {
  if (!arguments.Has(parameter)) return;
  const absl::string_view letters = LettersOf(kParameters[parameter].role);
  const bool letter = !letters.empty() && arguments.signature->symbol().form == Form::kLegacy;
  arguments.Word(parameter) = letter ? letters[value] : value;
}

// Leading dimensions, increments and strides with little or no room to spare.
void Tighten(Arguments& arguments, Random& random) {
  for (const OperandRule& rule : arguments.signature->rules()) {
    const ParameterInfo& pointer = kParameters[rule.pointer];
    const auto current = [&] {
      const Operands operands = OperandsOf(arguments, false).value();
      for (const Operand& operand : operands) {
        if (absl::string_view(operand.name) == pointer.name) return operand;
      }
      return Operand();
    };
    const Operand operand = current();
    int64_t step = Between(random, 0, 2);
    if (operand.layout == Layout::kVector) {
      const bool backward = rule.step_rule != StepRule::kForward && Between(random, 0, 2) == 0;
      step = backward ? -1 - step : 1 + step;
    } else {
      step += operand.layout == Layout::kBand ? operand.below.value + operand.above.value + 1
                                              : operand.rows.value;
    }
    Set(arguments, pointer.step, step);
    const uint64_t elements = ExtentOf(Member(current(), 0)).bytes * 8 / operand.element.bits;
    Set(arguments, pointer.stride, elements + Between(random, 0, 5));
  }
}

template <typename Result>
Result Invoke(const Arguments& arguments) {
  const Symbol& symbol = arguments.signature->symbol();
  // By-value scalars: 1.5 whether read as a double, a float, or both parts of a complex number.
  const bool single = ElementOf(symbol.types.scalar).part_bytes() == 4;
  const double scalar = single ? std::bit_cast<double>(std::array{1.5F, 1.5F}) : 1.5;
  return std::apply(
      [&](auto... words) {
        using Function = Result (*)(double, double, double, double, decltype(words)...);
        const auto function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, symbol.name));
        return function(scalar, scalar, scalar, scalar, words...);
      },
      arguments.words);
}

Returned InvokeLegacy(const Arguments& arguments) {
  const Symbol& symbol = arguments.signature->symbol();
  const auto call = [](const char* name) {
    return reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name))();
  };
  [[maybe_unused]] static const int initialised = call("cublasInit");
  uint64_t value = 0;
  if (arguments.signature->ReturnsFloatingPoint()) {
    value = std::bit_cast<uint64_t>(Invoke<double>(arguments));
    if (symbol.types.scalar == CUDA_R_32F) value &= UINT32_MAX;
  } else if (const int index = Invoke<int>(arguments);
             arguments.signature->api().starts_with("cublasI")) {
    value = index;
  }
  return {call("cublasGetError"), value};
}

Returned Call(Arguments arguments, bool scalars_on_device, const Addresses& addresses) {
  const Signature& signature = *arguments.signature;
  int host_info = 0;
  std::array<std::array<int64_t, kGroups>, kMostParameters> per_group{};
  Set(arguments, P::hostInfo, reinterpret_cast<int64_t>(&host_info));
  for (const Parameter parameter : signature.words()) {
    uint64_t& word = arguments.Word(parameter);
    const auto found = addresses.find(kParameters[parameter].name);
    if (found != addresses.end()) word = found->second;
    if (!signature.IsPerGroup(parameter)) continue;
    auto* entries = reinterpret_cast<char*>(&per_group[signature.PositionOf(parameter)]);
    const size_t bytes = signature.BytesOf(parameter);
    for (int group = 0; group < kGroups; ++group)
      std::memcpy(entries + group * bytes, &word, bytes);
    word = reinterpret_cast<uint64_t>(entries);
  }
  if (signature.symbol().form == Form::kLegacy) return InvokeLegacy(arguments);
  cublasSetPointerMode(Handle(),
                       scalars_on_device ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST);
  return {Invoke<int>(arguments)};
}

}  // namespace

Case RoutineCase(const Signature& signature, bool scalars_on_device, Random& random,
                 const std::map<Parameter, int64_t>& fixed) {
  const bool grouped = signature.Has(P::group_count);
  if (grouped || !signature.Has(P::handle)) scalars_on_device = false;
  // Solving with a large random matrix would overflow.
  const bool solves =
      signature.Has(P::diag) || signature.Has(P::info) || signature.Has(P::hostInfo);
  const int64_t largest = solves || Between(random, 0, 1) == 0 ? 12 : 150;
  const Precision precision = RandomPrecision(signature, random);
  static const double kNotZero = 1;
  Arguments arguments{.signature = &signature, .legacy_alpha = &kNotZero};
  for (const Parameter parameter : signature.words()) {
    Set(arguments, parameter, RandomValue(signature, parameter, precision, largest, random));
  }
  Set(arguments, P::alpha, 1);
  Set(arguments, P::beta, 1);
  if (signature.api().find("gels") != std::string::npos) {
    Set(arguments, P::m, arguments[P::m] + arguments[P::n]);  // It must not be underdetermined.
  }
  Tighten(arguments, random);
  for (const auto& [parameter, value] : fixed) Set(arguments, parameter, value);

  Operands operands = OperandsOf(arguments, scalars_on_device).value_or(Operands());
  for (Operand& operand : operands) {
    if (grouped) (operand.Is(kOnHost) ? operand.columns : operand.batch).value *= kGroups;
  }
  if (grouped) arguments.group = 0;
  const char* mode = scalars_on_device ? " in device mode" : "";
  return {DescribeCall(arguments) + mode, operands, [=](const Addresses& addresses) {
            return Call(arguments, scalars_on_device, addresses);
          }};
}

}  // namespace cudaguard::blas
