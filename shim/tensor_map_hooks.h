// Handlers for the calls that make tensor maps.
#pragma once

#include <cstdint>
#include <tuple>

#include "kernels/tensor_maps.h"
#include "shim/hook.h"

namespace cudaguard {

// From the first element to the last; 0 for types that do not fill whole bytes.
inline uint64_t TensorBytes(CUtensorMapDataType type, uint32_t rank, const cuuint64_t* sizes,
                            const cuuint64_t* strides) {
  constexpr uint8_t kBytesByType[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  if (static_cast<size_t>(type) >= sizeof(kBytesByType)) return 0;
  __uint128_t bytes = __uint128_t{sizes[0]} * kBytesByType[type];
  for (uint32_t i = 1; i < rank; ++i) bytes += __uint128_t{sizes[i] - 1} * strides[i - 1];
  return bytes > UINT64_MAX ? UINT64_MAX : static_cast<uint64_t>(bytes);
}

template <typename... Rest>
CUresult TensorMapEncode(const Call& call, CUtensorMap* map, CUtensorMapDataType type,
                         cuuint32_t rank, void* address, const cuuint64_t* sizes,
                         const cuuint64_t* strides, Rest... rest) {
  const CUresult result = call.Forward(map, type, rank, address, sizes, strides, rest...);
  // In an interleaved layout the sizes mean something else.
  if (result == CUDA_SUCCESS &&
      std::get<CUtensorMapInterleave>(std::tuple(rest...)) == CU_TENSOR_MAP_INTERLEAVE_NONE)
    NoteTensorMap(call.api, reinterpret_cast<uint64_t>(address),
                  TensorBytes(type, rank, sizes, strides));
  return result;
}

}  // namespace cudaguard
