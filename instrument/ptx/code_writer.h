// Collects a function's new body, and the registers and labels that it adds.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/printer.h"
#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

class CodeWriter {
 public:
  explicit CodeWriter(Function& function) : function_(function) {}

  // Writes one instruction; $0 to $9 in `format` are the arguments.
  template <typename... Arguments>
  void Line(absl::string_view format, const Arguments&... arguments) {
    absl::SubstituteAndAppend(&out_->text, format, arguments...);
    out_->text += ";\n";
  }
  // Writes `opcode new_register, sources...` and returns the register.
  template <typename... Sources>
  std::string Compute(int bits, absl::string_view opcode, const Sources&... sources) {
    std::string result = NewRegister(bits);
    absl::StrAppend(&out_->text, opcode, " ", result);
    (absl::StrAppend(&out_->text, ", ", sources), ...);
    out_->text += ";\n";
    return result;
  }
  void OpenScope() { out_->text += "{\n"; }
  void CloseScope() { out_->text += "}\n"; }
  void Copy(const Statement& statement) {
    absl::StrAppend(&out_->text, kReadyStatement, "\n");
    out_->copies.push_back(statement);
  }
  void Label(absl::string_view label) { absl::StrAppend(&out_->text, label, ":\n"); }

  Reg AddRegister(int bits) {
    return function_.AddRegister(bits == 1 ? ".pred" : absl::StrCat(".b", bits));
  }
  std::string NewRegister(int bits) { return Name(AddRegister(bits)); }
  std::string NewLabel() { return absl::StrCat("$cudaguard", ++labels_); }
  std::string Name(Reg reg) const { return function_.registers[reg].name; }
  std::string Text(const Operand& operand) const { return Print(function_, operand); }
  int Bits(Reg reg) const { return function_.registers[reg].bits; }

  // The body is these three in turn. What runs rarely stays out of the way.
  enum Section { kPrologue, kBody, kCold };
  void WriteTo(Section section) { out_ = &sections_[section]; }
  bool IsEmpty(Section section) const { return sections_[section].text.empty(); }

  // Gives the function its new body, which ends every reference into the old one.
  void Finish(Module& module) {
    WriteTo(kBody);
    Line("bra $$cudaguard_end");
    WriteTo(kCold);
    Label("$cudaguard_end");
    Line(function_.directives.contains(".noreturn") ? "trap" : "ret");
    Code whole;
    for (Code& section : sections_) {
      whole.text += section.text;
      std::ranges::move(section.copies, std::back_inserter(whole.copies));
    }
    ParseBody(std::move(whole.text), std::move(whole.copies), module, function_);
  }

 private:
  struct Code {
    std::string text;
    std::vector<Statement> copies;
  };

  Function& function_;
  Code sections_[3];
  Code* out_ = &sections_[kBody];
  int labels_ = 0;
};

}  // namespace cudaguard::instrument
