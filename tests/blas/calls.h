// Builds a call to a routine of the table from named arguments.
#pragma once

#include <cstdint>
#include <list>
#include <map>

#include "blas/call_operands.h"
#include "blas/extent.h"

namespace cudaguard::blas {

using Values = std::map<Parameter, int64_t>;

inline Arguments CallOf(const char* symbol, const Values& values) {
  static std::list<Signature> signatures;
  Arguments arguments{&signatures.emplace_back(Signature::Find(symbol).value())};
  for (const auto& [parameter, value] : values) arguments.Word(parameter) = value;
  return arguments;
}

inline Operand OperandOf(const Arguments& arguments, absl::string_view name) {
  const Operands operands = OperandsOf(arguments, false).value();
  for (const Operand& operand : operands) {
    if (name == operand.name) return operand;
  }
  return {.columns = {nullptr, 0}};
}

inline Operand OperandOf(const char* symbol, const Values& values, absl::string_view name) {
  return OperandOf(CallOf(symbol, values), name);
}

}  // namespace cudaguard::blas
