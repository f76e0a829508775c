// The vocabulary in which the routine table spells its parameter lists.
#pragma once

#include <cstdint>

namespace cudaguard::blas {

enum class Role : uint8_t {
  kHandle,  // Absent from the legacy form.
  kOpaque,  // A pointer that is none of our business.
  kSize,    // int, or int64_t in the _64 form; so is kStep.
  kStep,
  kLong,       // 64 bits in every form.
  kOperation,  // These four are letters in the legacy form.
  kFill,
  kSide,
  kDiagonal,
  kDataType,
  kSetting,  // Any other int.
  kArray,
  kIntArray,
  // The rest live where the handle's pointer mode says.
  kScalar,    // By value in the legacy form.
  kRotation,  // Five numbers.
  kResult,    // The return value of the legacy form.
};

// In a namespace of their own, since most names are one letter.
namespace parameters {
enum Parameter : uint8_t {
#define CUDAGUARD_VALUE(name, role) name,
#define CUDAGUARD_POINTER(name, ...) name,
#include "blas/parameters.inc"
#undef CUDAGUARD_VALUE
#undef CUDAGUARD_POINTER
  kCount,
};
}  // namespace parameters
using parameters::Parameter;

struct ParameterInfo {
  const char* name;
  Role role;
  Parameter step = Parameter::none, stride = Parameter::none, type = Parameter::none;
};

inline constexpr ParameterInfo kParameters[] = {
#define CUDAGUARD_VALUE(name, role) {#name, Role::role},
#define CUDAGUARD_POINTER(name, role, step, stride, type) \
  {#name, Role::role, Parameter::step, Parameter::stride, Parameter::type},
#include "blas/parameters.inc"
#undef CUDAGUARD_VALUE
#undef CUDAGUARD_POINTER
};

constexpr bool FollowsPointerMode(Role role) { return role >= Role::kScalar; }

}  // namespace cudaguard::blas
