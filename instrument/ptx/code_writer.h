// Collects the text of a function's new body, and the registers and labels that it adds.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "instrument/ptx/printer.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

class CodeWriter {
 public:
  explicit CodeWriter(Function& function) : function_(function) {}

  // Writes one instruction; $0 to $9 in `format` are the arguments.
  template <typename... Arguments>
  void Line(absl::string_view format, const Arguments&... arguments) {
    absl::SubstituteAndAppend(out_, format, arguments...);
    *out_ += ";\n";
  }
  // Writes `opcode new_register, sources...` and returns the register.
  template <typename... Sources>
  std::string Compute(int bits, absl::string_view opcode, const Sources&... sources) {
    std::string result = NewRegister(bits);
    absl::StrAppend(out_, opcode, " ", result);
    (absl::StrAppend(out_, ", ", sources), ...);
    *out_ += ";\n";
    return result;
  }
  void OpenScope() { *out_ += "{\n"; }
  void CloseScope() { *out_ += "}\n"; }
  void Copy(const Statement& statement) { Print(function_, statement, *out_); }
  void Label(absl::string_view label) { absl::StrAppend(out_, label, ":\n"); }

  std::string NewRegister(int bits) {
    return Name(function_.AddRegister(bits == 1 ? ".pred" : absl::StrCat(".b", bits)));
  }
  std::string NewLabel() { return absl::StrCat("$cudaguard", ++labels_); }
  std::string Name(Reg reg) const { return function_.registers[reg].name; }
  std::string Text(const Operand& operand) const { return Print(function_, operand); }
  int Bits(Reg reg) const { return function_.registers[reg].bits; }

  // The function's text is these three in turn. What runs rarely stays out of the way.
  enum Section { kPrologue, kBody, kCold };
  void WriteTo(Section section) { out_ = &sections_[section]; }
  const std::string& text(Section section) const { return sections_[section]; }

 private:
  Function& function_;
  std::string sections_[3];
  std::string* out_ = &sections_[kBody];
  int labels_ = 0;
};

}  // namespace cudaguard::instrument
