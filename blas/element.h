// The types of the numbers that cuBLAS operands hold.
#pragma once

#include <library_types.h>

#include <cstdint>

namespace cudaguard::blas {

struct Element {
  uint32_t bits = 0;  // 0 for a type we do not know.
  bool complex = false;
  const char* plural = "";

  // Of the real or the imaginary part; 0 below one byte.
  uint32_t part_bytes() const { return bits / (complex ? 16 : 8); }
};

inline constexpr Element kBit{1, false, "bits"};
inline constexpr Element kByte{8, false, "bytes"};
inline constexpr Element kPointer{64, false, "pointers"};

// `type` is a cudaDataType as the program passed it, so it may be anything.
Element ElementOf(int64_t type);

// The type of one part of a complex number.
Element RealPart(const Element& element);

// The type of alpha and beta for a cublasComputeType_t.
Element ScaleElement(int64_t compute_type, bool complex);

// Whether the number at `value` is zero, of either sign.
bool IsZero(const void* value, const Element& element);

}  // namespace cudaguard::blas
