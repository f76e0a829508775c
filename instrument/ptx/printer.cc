#include "instrument/ptx/printer.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace cudaguard::instrument {
namespace {

void Append(const Function& function, const Operand& operand, std::string& out);

void AppendAll(const Function& function, const std::vector<Operand>& operands,
               absl::string_view separator, std::string& out) {
  for (const Operand& operand : operands) {
    if (&operand != operands.data()) absl::StrAppend(&out, separator);
    Append(function, operand, out);
  }
}

void Append(const Function& function, const Operand& operand, std::string& out) {
  if (operand.prefix != 0) out += operand.prefix;
  switch (operand.kind) {
    case Operand::kRegister:
      absl::StrAppend(&out, function.registers[operand.reg].name, operand.text);
      if (operand.value != 0) absl::StrAppend(&out, "+", operand.value);
      break;
    case Operand::kInteger:
      absl::StrAppend(&out, operand.value);
      break;
    case Operand::kSymbol:
      absl::StrAppend(&out, operand.text);
      if (operand.value != 0) absl::StrAppend(&out, "+", operand.value);
      break;
    case Operand::kPair:
      AppendAll(function, operand.elements, "|", out);
      break;
    case Operand::kVector:
    case Operand::kList:
      out += operand.kind == Operand::kVector ? '{' : '(';
      AppendAll(function, operand.elements, ", ", out);
      out += operand.kind == Operand::kVector ? '}' : ')';
      break;
    case Operand::kAddress:
      out += '[';
      AppendAll(function, operand.elements, ", ", out);
      if (operand.value != 0) absl::StrAppend(&out, "+", operand.value);
      absl::StrAppend(&out, "]", operand.text);
      break;
    case Operand::kElement:
      absl::StrAppend(&out, operand.text, "[");
      AppendAll(function, operand.elements, ", ", out);
      out += ']';
      break;
  }
}

std::string Parenthesised(const std::vector<Variable>& variables) {
  const auto text = [](std::string* out, const Variable& one) { absl::StrAppend(out, one.text); };
  return absl::StrCat("(", absl::StrJoin(variables, ", ", text), ")");
}

void PrintHead(const Function& function, std::string& out) {
  const Signature& signature = function.signature;
  absl::StrAppend(&out, function.linkage, function.is_kernel ? " .entry " : " .func ",
                  function.attributes,
                  signature.results.empty() ? "" : Parenthesised(signature.results), " ",
                  function.name, Parenthesised(signature.parameters), "\n");
  for (const auto& [name, values] : function.directives) {
    absl::StrAppend(&out, name, " ", absl::StrJoin(values, ", "), "\n");
  }
  for (const absl::string_view pragma : function.pragmas) absl::StrAppend(&out, pragma, ";\n");
}

void PrintDeclarations(const Function& function, std::string& out) {
  struct Range {
    absl::string_view prefix;
    int count = 0;
  };
  std::map<absl::string_view, Range> ranges;
  for (const Register& reg : function.registers) {
    if (reg.is_parameter) continue;
    Range& range = ranges[reg.type];
    range.prefix = absl::string_view(reg.name).substr(0, reg.name.rfind('_') + 1);
    ++range.count;
  }
  for (const auto& [type, range] : ranges) {
    absl::StrAppend(&out, ".reg ", type, " ", range.prefix, "<", range.count, ">;\n");
  }
  for (const Variable& variable : function.variables) absl::StrAppend(&out, variable.text, ";\n");
}

}  // namespace

std::string Print(const Function& function, const Operand& operand) {
  std::string out;
  Append(function, operand, out);
  return out;
}

void Print(const Function& function, const Statement& statement, std::string& out) {
  if (!statement.label.empty()) absl::StrAppend(&out, statement.label, ":\n");
  if (statement.kind == Statement::kLabel) return;
  if (statement.guard != kNoReg) {
    absl::StrAppend(&out, statement.guard_negated ? "@!" : "@",
                    function.registers[statement.guard].name, " ");
  }
  absl::StrAppend(&out, statement.opcode, statement.operands.empty() ? "" : " ");
  AppendAll(function, statement.operands, ", ", out);
  out += ";\n";
}

void Print(const Function& function, std::string& out) {
  PrintHead(function, out);
  if (!function.has_body) {
    out += ";\n";
    return;
  }
  out += "{\n";
  PrintDeclarations(function, out);
  int location = -1;
  for (const Statement& statement : function.body) {
    if (function.keeps_lines && statement.location >= 0 &&
        std::exchange(location, statement.location) != statement.location) {
      // Inlined calls would need a debug section, so their outermost line stands for them.
      const Location* outermost = &function.locations[location];
      for (size_t depth = 0; outermost->inlined_at >= 0 && depth < function.locations.size();
           ++depth)
        outermost = &function.locations[outermost->inlined_at];
      absl::StrAppend(&out, ".loc ", outermost->file, " ", outermost->line, " 0\n");
    }
    Print(function, statement, out);
  }
  out += "}\n";
}

std::string Print(const Module& module) {
  std::string out = absl::StrCat(".version ", module.version / 10, ".", module.version % 10,
                                 "\n.target ", absl::StrJoin(module.target, ", "),
                                 "\n.address_size ", module.address_size, "\n");
  for (const Item& item : module.items) {
    if (const Function* function = std::get_if<Function>(&item)) {
      Print(*function, out);
    } else if (const Variable* variable = std::get_if<Variable>(&item)) {
      absl::StrAppend(&out, variable->text, ";\n");
    } else {
      absl::StrAppend(&out, std::get<absl::string_view>(item), ";\n");
    }
  }
  if (out.find("\n.loc ") == std::string::npos) return out;
  for (const auto& [number, path] : module.files)
    absl::StrAppend(&out, ".file ", number, " \"", absl::Utf8SafeCEscape(path), "\"\n");
  return out;
}

}  // namespace cudaguard::instrument
