// The table of cuBLAS routines (routines.inc), and the terms in which its rows are written.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "blas/operand.h"
#include "blas/parameter.h"

namespace cudaguard::blas {

// What a routine does with a vector's increment.
enum class StepRule : uint8_t {
  kNonZero,  // It rejects 0.
  kAny,
  kForward,  // Unless it is positive, the vector is left alone.
};

// How to get one operand from a call's arguments. Written as In(A).Matrix(m, k).By(transa).
struct OperandRule {
  using enum Parameter;

  Parameter pointer = none;
  uint16_t traits = 0;
  Layout layout = Layout::kVector;
  // Rows and columns. Layouts of one dimension take the first.
  Parameter first = none, second = none;
  Parameter exchanged_by = none, factor = none;
  StepRule step_rule = StepRule::kNonZero;
  bool shorter_first = false;
  bool real = false;

  template <typename T>
  constexpr OperandRule Set(T OperandRule::*field, T value) const {
    OperandRule rule = *this;
    rule.*field = value;
    return rule;
  }
  constexpr OperandRule Shaped(Layout shape, Parameter one, Parameter other) const {
    return Set(&OperandRule::layout, shape)
        .Set(&OperandRule::first, one)
        .Set(&OperandRule::second, other);
  }

  constexpr OperandRule Matrix(Parameter height, Parameter width) const {
    return Shaped(Layout::kMatrix, height, width);
  }
  constexpr OperandRule Band(Parameter height, Parameter width) const {
    return Shaped(Layout::kBand, height, width);
  }
  constexpr OperandRule Triangle(Parameter order, Parameter other = none) const {
    return Shaped(Layout::kTriangle, order, other);
  }
  constexpr OperandRule Packed(Parameter order) const {
    return Shaped(Layout::kPacked, order, none);
  }
  constexpr OperandRule Vector(Parameter length, Parameter other = none) const {
    return Shaped(Layout::kVector, length, other);
  }
  constexpr OperandRule AnyStep(Parameter length, Parameter other = none) const {
    return Vector(length, other).Set(&OperandRule::step_rule, StepRule::kAny);
  }
  constexpr OperandRule Forward(Parameter length) const {
    return Vector(length).Set(&OperandRule::step_rule, StepRule::kForward);
  }
  constexpr OperandRule Shorter(Parameter length, Parameter other) const {
    return Vector(length, other).Set(&OperandRule::shorter_first, true);
  }
  // The two dimensions change places when `flag` says transposed, or the right side.
  constexpr OperandRule By(Parameter flag) const { return Set(&OperandRule::exchanged_by, flag); }
  constexpr OperandRule Times(Parameter scalar) const { return Set(&OperandRule::factor, scalar); }
  // Real, even in a routine whose other scalars are complex.
  constexpr OperandRule Real() const { return Set(&OperandRule::real, true); }
  constexpr OperandRule With(Trait trait) const {
    return Set(&OperandRule::traits, static_cast<uint16_t>(traits | trait));
  }
};

enum class Form : uint8_t { kInt32, kInt64, kLegacy, kLt };

// The element types that a symbol's name implies.
struct Types {
  cudaDataType input, output, scalar;
};

struct Symbol {
  const char* name;
  Types types;
  Form form;
};

inline constexpr size_t kMostParameters = 24;

struct Routine {
  std::initializer_list<Symbol> symbols;
  std::array<Parameter, kMostParameters> parameters;  // Both are filled up with `none`.
  std::array<OperandRule, 4> operands;
};

std::span<const Routine> Routines();

}  // namespace cudaguard::blas
