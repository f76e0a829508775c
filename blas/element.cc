#include "blas/element.h"

#include <cublas_v2.h>

namespace cudaguard::blas {

Element ElementOf(int64_t type) {
  // clang-format off
  switch (type) {
    case CUDA_R_32F: return {32, false, "floats"};
    case CUDA_R_64F: return {64, false, "doubles"};
    case CUDA_R_16F: return {16, false, "halves"};
    case CUDA_R_16BF: return {16, false, "bfloat16 values"};
    case CUDA_C_32F: return {64, true, "complex floats"};
    case CUDA_C_64F: return {128, true, "complex doubles"};
    case CUDA_C_16F: return {32, true, "complex halves"};
    case CUDA_C_16BF: return {32, true, "complex bfloat16 values"};
    case CUDA_R_8I: case CUDA_R_8U: return {8, false, "8-bit integers"};
    case CUDA_C_8I: case CUDA_C_8U: return {16, true, "complex 8-bit integers"};
    case CUDA_R_32I: case CUDA_R_32U: return {32, false, "ints"};
    case CUDA_R_64I: case CUDA_R_64U: return {64, false, "64-bit integers"};
    case CUDA_R_8F_E4M3: case CUDA_R_8F_E5M2: return {8, false, "8-bit floats"};
    case CUDA_R_4F_E2M1: return {4, false, "4-bit floats"};
    default: return {};
  }
  // clang-format on
}

Element RealPart(const Element& element) {
  if (!element.complex) return element;
  if (element.bits >= 64) return ElementOf(element.bits == 64 ? CUDA_R_32F : CUDA_R_64F);
  return {element.bits / 2, false, "real values"};
}

Element ScaleElement(int64_t compute_type, bool complex) {
  // CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT, which the headers of cuBLAS 13.0 lack.
  constexpr int64_t kEmulatedDouble = 79;
  switch (compute_type) {
    // Callers in C may still pass a data type, as cuBLAS 10 wanted.
    case CUDA_R_32F:
    case CUDA_C_32F:
      return ElementOf(complex ? CUDA_C_32F : CUDA_R_32F);
    case CUDA_R_64F:
    case CUDA_C_64F:
      return ElementOf(complex ? CUDA_C_64F : CUDA_R_64F);
    case CUDA_R_16F:
    case CUDA_R_32I:
      return ElementOf(compute_type);
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return ElementOf(CUDA_R_16F);
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return ElementOf(CUDA_R_32I);
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
      return ElementOf(complex ? CUDA_C_32F : CUDA_R_32F);
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case kEmulatedDouble:
      return ElementOf(complex ? CUDA_C_64F : CUDA_R_64F);
    default:
      return {};
  }
}

bool IsZero(const void* value, const Element& element) {
  const auto* bytes = static_cast<const uint8_t*>(value);
  for (uint32_t i = 0; i < element.bits / 8; ++i) {
    const bool holds_sign = (i + 1) % element.part_bytes() == 0;
    if ((bytes[i] & (holds_sign ? 0x7f : 0xff)) != 0) return false;
  }
  return true;
}

}  // namespace cudaguard::blas
