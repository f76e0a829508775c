// Prints the routine table for tests/e2e/test_cublas_headers.py, one line for each symbol:
// its name, then NAME:BYTES for an integer, NAME:* for a pointer that is not checked, and
// NAME:*:read|write:ELEMENT_BYTES for one that is (** for an array of pointers).
#include <cstdio>
#include <string>

#include "absl/strings/str_cat.h"
#include "blas/call_operands.h"

namespace cudaguard::blas {
namespace {

// For a call whose sizes are all 1 and whose types are all unknown.
Operands SampleOperands(const Signature& signature) {
  Arguments arguments{&signature};
  for (const Parameter parameter : signature.words()) {
    const Role role = kParameters[parameter].role;
    uint64_t& word = arguments.Word(parameter);
    word = role == Role::kStep                                 ? 8
           : role == Role::kSize                               ? 1
           : role == Role::kDataType || role == Role::kSetting ? -1
                                                               : 0;
    if (signature.BytesOf(parameter) == 1) word = LettersOf(role).front();
  }
  return OperandsOf(arguments, true).value();
}

std::string Describe(const Signature& signature, Parameter parameter, const Operands& operands) {
  const ParameterInfo& info = kParameters[parameter];
  const size_t bytes = signature.BytesOf(parameter);
  if (signature.IsPerGroup(parameter)) return absl::StrCat("*:read:", bytes);
  for (const Operand& operand : operands) {
    if (absl::string_view(operand.name) != info.name) continue;
    return absl::StrCat(operand.Is(kPointerArray) ? "**" : "*",
                        operand.Is(kWritten) ? ":write:" : ":read:", operand.element.bits / 8);
  }
  const bool pointer = info.role <= Role::kOpaque || info.role >= Role::kArray;
  return pointer ? "*" : absl::StrCat(bytes);
}

}  // namespace
}  // namespace cudaguard::blas

int main() {
  using namespace cudaguard::blas;
  for (const Routine& routine : Routines()) {
    for (const Symbol& symbol : routine.symbols) {
      const Signature signature(routine, symbol);
      const Operands operands = SampleOperands(signature);
      std::string line = symbol.name;
      for (const Parameter parameter : signature.words()) {
        absl::StrAppend(&line, " ", kParameters[parameter].name, ":",
                        Describe(signature, parameter, operands));
      }
      std::puts(line.c_str());
    }
  }
}
