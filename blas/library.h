// One loaded copy of cuBLAS or cuBLASLt. A process may hold several versions.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>
#include <string>

namespace cudaguard::blas {

using Version = std::array<int, 3>;

// Each function is null if the library lacks it.
struct Library {
  Version version{};
  std::string name;  // "cuBLAS 13.1.0"
  decltype(&cublasGetPointerMode_v2) get_pointer_mode = nullptr;
  decltype(&cublasGetStream_v2) get_stream = nullptr;
  decltype(&cublasLtMatrixLayoutGetAttribute) get_layout_attribute = nullptr;
  decltype(&cublasLtMatmulDescGetAttribute) get_matmul_attribute = nullptr;
  decltype(&cublasLtMatrixTransformDescGetAttribute) get_transform_attribute = nullptr;
};

}  // namespace cudaguard::blas
