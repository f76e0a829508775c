#include "instrument/ptx/parser.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "instrument/ptx/lexer.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kMaxNesting = 256;

bool IsLinkage(absl::string_view word) {
  return word == ".visible" || word == ".extern" || word == ".weak" || word == ".common";
}

bool IsSpace(absl::string_view word) {
  const absl::string_view first = word.substr(0, word.find('.', 1));
  return first == ".global" || first == ".shared" || first == ".local" || first == ".const" ||
         first == ".param" || first == ".tex" || first == ".reg";
}

void SkipParentheses(Lexer& in) {
  in.Expect("(");
  for (int depth = 1; depth > 0;) {
    const absl::string_view token = in.Next();
    depth += (token == "(") - (token == ")");
  }
}

// Skips a directive that only tells debuggers where the code came from.
bool SkipRemark(Lexer& in) {
  if (in.peek() == ".language" || in.peek() == ".loc_intermediate") {
    in.SkipPast('\n');
    return true;
  }
  if (!in.Accept(".nv_intermediate_source_section")) return false;
  in.SkipPast('{');
  for (int depth = 1; depth > 0;) {
    const absl::string_view token = in.Next();
    depth += (token == "{") - (token == "}");
  }
  return true;
}

// The name, extents and initialiser of a variable whose size is still that of one element.
void ParseDeclarator(Lexer& in, Variable& variable) {
  variable.name = in.NextName();
  while (in.Accept("[")) {
    variable.size *= in.peek() == "]" ? 0 : in.NextInteger();
    in.Expect("]");
  }
  if (!in.Accept("=")) return;
  for (int depth = 0; in.peek() != ";" && (depth != 0 || in.peek() != ",");) {
    if (in.AtName()) variable.references.push_back(in.peek());
    const absl::string_view token = in.Next();
    depth += (token == "{") - (token == "}");
  }
}

// Up to the name.
Variable ParseType(Lexer& in, absl::string_view linkage) {
  const absl::string_view first = linkage.empty() ? in.peek() : linkage;
  Variable variable = {.is_extern = linkage == ".extern"};
  uint64_t lanes = 1, alignment = 0;
  while (in.AtDirective()) {
    const absl::string_view word = in.NextDirective().substr(1);
    if (word == "attribute") {
      SkipParentheses(in);
    } else if (word == "align") {
      const uint64_t value = in.NextInteger();
      if (!variable.is_pointer) alignment = value;
    } else if (word == "ptr") {
      variable.is_pointer = true;
    } else if (word == "v2" || word == "v4" || word == "v8") {
      lanes = word[1] - '0';
    } else if (variable.space.empty()) {
      variable.space = word;
    } else if (TypeBits(word) != 0) {
      variable.size = TypeBits(word) / 8;
    }
  }
  variable.size *= lanes;
  variable.alignment = std::max<uint64_t>({alignment, variable.size, 1});
  variable.text = in.Since(first);
  return variable;
}

// A declaration of one or more, with its semicolon.
std::vector<Variable> ParseVariables(Lexer& in, Module& module, absl::string_view linkage) {
  const Variable type = ParseType(in, linkage);
  std::vector<Variable> variables;
  do {
    const absl::string_view first = in.peek();
    Variable& variable = variables.emplace_back(type);
    ParseDeclarator(in, variable);
    if (variables.size() == 1) {
      variable.text = in.Since(type.text);
    } else {
      variable.text = module.Keep(absl::StrCat(type.text, " ", in.Since(first)));
      variable.name = variable.text.substr(type.text.size() + 1, variable.name.size());
    }
  } while (in.Accept(","));
  in.Expect(";");
  return variables;
}

std::vector<Variable> ParseParameters(Lexer& in) {
  std::vector<Variable> parameters;
  if (!in.Accept("(") || in.Accept(")")) return parameters;
  do {
    Variable& parameter = parameters.emplace_back(ParseType(in, ""));
    ParseDeclarator(in, parameter);
    parameter.text = in.Since(parameter.text);
  } while (in.Accept(","));
  in.Expect(")");
  return parameters;
}

absl::string_view ParseUpToSemicolon(Lexer& in, absl::string_view first) {
  while (in.peek() != ";") in.Next();
  const absl::string_view text = in.Since(first);
  in.Next();
  return text;
}

// Parses a body into a flat list, giving each register and inner name an identity of its own.
class BodyParser {
 public:
  BodyParser(Lexer& in, Module& module, Function& function)
      : in_(in), module_(module), function_(function) {}

  void Parse() {
    in_.Expect("{");
    scopes_.emplace_back();
    for (const auto* list : {&function_.signature.results, &function_.signature.parameters}) {
      for (const Variable& parameter : *list) {
        if (parameter.space != "reg") continue;
        scopes_[0].registers[parameter.name] = static_cast<Reg>(function_.registers.size());
        function_.registers.push_back({.bits = std::max(static_cast<int>(parameter.size) * 8, 1),
                                       .name = std::string(parameter.name),
                                       .is_parameter = true});
      }
    }
    while (!scopes_.empty()) ParseStatement();
  }

  void Replace(std::span<Statement> ready) {
    ready_ = ready;
    // A body may be replaced more than once.
    inner_suffix_ = module_.Keep(absl::StrCat("$new", ++function_.replacements, "_"));
    function_.body.clear();
    Scope& outermost = scopes_.emplace_back();
    for (Reg reg = 0; reg < std::ssize(function_.registers); ++reg) {
      outermost.registers[register_names_.emplace_back(function_.registers[reg].name)] = reg;
    }
    while (!in_.peek().empty()) ParseStatement();
  }

 private:
  struct Declared {
    absl::string_view type;
    int64_t count = 0;  // Of a range such as %r<9>.
  };
  struct Scope {
    size_t first_statement = 0;
    NameMap<Declared> singles, ranges;
    NameMap<Reg> registers;  // Made at first use, since most of a range may go unused.
    NameMap<absl::string_view> renamed;
  };

  void ParseStatement() {
    if (in_.Accept("{")) {
      if (scopes_.size() > kMaxNesting) in_.Fail("scopes nested too deeply");
      scopes_.push_back({.first_statement = function_.body.size()});
    } else if (in_.Accept("}")) {
      CloseScope();
    } else if (!ready_.empty() && in_.Accept(kReadyStatement)) {
      function_.body.push_back(std::move(ready_.front()));
      ready_ = ready_.subspan(1);
    } else if (SkipRemark(in_)) {
      return;
    } else if (in_.Accept(".loc")) {
      ParseLocation();
    } else if (absl::StartsWith(in_.peek(), ".reg")) {
      ParseRegisters();
    } else if (IsSpace(in_.peek()) || IsLinkage(in_.peek())) {
      const absl::string_view linkage = IsLinkage(in_.peek()) ? in_.Next() : "";
      for (Variable& variable : ParseVariables(in_, module_, linkage))
        AddVariable(std::move(variable));
    } else if (in_.peek() == ".pragma") {
      ParsePragma();
    } else if (!in_.Accept(";")) {
      ParseInstructionOrLabel();
    }
  }

  absl::string_view Declare(absl::string_view name) {
    if (scopes_.size() == 1) return name;
    return scopes_.back().renamed[name] =
               module_.Keep(absl::StrCat(name, inner_suffix_, ++inner_names_));
  }

  // Labels may be used before they are declared, so uses are renamed only now.
  void CloseScope() {
    const Scope& scope = scopes_.back();
    if (!scope.renamed.empty()) {
      for (size_t i = scope.first_statement; i < function_.body.size(); ++i) {
        Rename(function_.body[i].operands, scope);
      }
    }
    scopes_.pop_back();
  }

  static void Rename(std::vector<Operand>& operands, const Scope& scope) {
    for (Operand& operand : operands) {
      Rename(operand.elements, scope);
      if (operand.kind != Operand::kSymbol && operand.kind != Operand::kElement) continue;
      if (const auto it = scope.renamed.find(operand.text); it != scope.renamed.end()) {
        operand.text = it->second;
      }
    }
  }

  std::array<int, 3> ParsePosition() {
    std::array<int, 3> position{};
    for (int& part : position) part = static_cast<int>(in_.NextInteger());
    return position;
  }

  void ParseLocation() {
    const std::array<int, 3> position = ParsePosition();
    Location location = {.file = position[0], .line = position[1]};
    while (in_.Accept(",")) {
      if (in_.Accept("function_name")) {
        location.function_label = in_.Next();
        if (in_.Accept("+")) in_.NextInteger();
        continue;
      }
      in_.Expect("inlined_at");
      const std::array<int, 3> caller = ParsePosition();
      const auto [it, is_new] = latest_at_.try_emplace(caller, function_.locations.size());
      if (is_new) function_.locations.push_back({.file = caller[0], .line = caller[1]});
      location.inlined_at = it->second;
    }
    // Line 0 marks code that the compiler merged or moved; the line before is the best guess.
    if (location.line == 0) return;
    latest_at_[position] = location_ = static_cast<int>(function_.locations.size());
    function_.locations.push_back(location);
  }

  void ParsePragma() {
    const absl::string_view text = ParseUpToSemicolon(in_, in_.peek());
    constexpr absl::string_view kMask = "used_bytes_mask";
    if (const size_t at = text.find(kMask); at != text.npos) {
      const absl::string_view mask = text.substr(at + kMask.size());
      used_bytes_ = std::bit_width(
          static_cast<uint64_t>(Lexer(mask.substr(0, mask.find('"'))).NextInteger()));
    } else {
      function_.body.push_back({.kind = Statement::kDirective, .opcode = text});
    }
  }

  void ParseRegisters() {
    in_.NextDirective();
    if (!in_.AtDirective()) in_.Fail("no type");
    Declared declared = {.type = in_.NextDirective()};
    // Registers are named after their type, so it must have one spelling.
    while (in_.AtDirective()) {
      declared.type = module_.Keep(absl::StrCat(declared.type, " ", in_.NextDirective()));
    }
    do {
      const absl::string_view name = in_.NextName();
      if (const std::optional<int64_t> count = in_.AcceptCount()) {
        declared.count = *count;
        scopes_.back().ranges[name] = declared;
      } else {
        scopes_.back().singles[name] = declared;
      }
    } while (in_.Accept(","));
    in_.Expect(";");
  }

  void AddVariable(Variable variable) {
    const absl::string_view name = Declare(variable.name);
    if (name != variable.name) {
      std::string text(variable.text);
      text.replace(variable.name.data() - variable.text.data(), variable.name.size(), name.data(),
                   name.size());
      variable.text = module_.Keep(std::move(text));
      variable.name = name;
    }
    if (variable.space == "param") {
      function_.body.push_back({.kind = Statement::kDirective, .opcode = variable.text});
    } else {
      function_.variables.push_back(std::move(variable));
    }
  }

  void ParseInstructionOrLabel() {
    Statement statement = {.location = location_};
    if (in_.Accept("@")) {
      statement.guard_negated = in_.Accept("!");
      statement.guard = FindRegister(in_.NextName());
      if (statement.guard == kNoReg) in_.Fail("an undeclared predicate");
    }
    statement.opcode = in_.NextName();
    if (in_.Accept(":")) return ParseLabelled(Declare(statement.opcode));
    while (in_.AtDirective()) {
      statement.opcode = module_.Keep(absl::StrCat(statement.opcode, in_.Next()));
    }
    statement.used_bytes = std::exchange(used_bytes_, 0);
    in_call_ = statement.Is("call");
    statement.operands = ParseOperands(";", 0);
    function_.body.push_back(std::move(statement));
  }

  void ParseLabelled(absl::string_view label) {
    Statement statement = {.kind = Statement::kDirective, .label = label};
    const absl::string_view first = in_.peek();
    if (in_.Accept(".callprototype")) {
      Signature& signature = function_.prototypes[label];
      signature.results = ParseParameters(in_);
      in_.Expect("_");
      signature.parameters = ParseParameters(in_);
      statement.opcode = ParseUpToSemicolon(in_, first);
    } else if (in_.Accept(".branchtargets") || in_.Accept(".calltargets")) {
      statement.opcode = first;
      statement.operands = ParseTargets();
    } else {
      statement.kind = Statement::kLabel;
    }
    function_.body.push_back(std::move(statement));
  }

  std::vector<Operand> ParseTargets() {
    constexpr int64_t kMostTargets = 1 << 16;
    std::vector<Operand> targets;
    do {
      const absl::string_view name = in_.NextName();
      const std::optional<int64_t> count = in_.AcceptCount();
      if (count > kMostTargets) in_.Fail("too many targets");
      if (!count) targets.push_back(Operand::Named(name));
      for (int64_t i = 0; i < count; ++i)
        targets.push_back(Operand::Named(module_.Keep(absl::StrCat(name, i))));
    } while (in_.Accept(","));
    in_.Expect(";");
    return targets;
  }

  std::vector<Operand> ParseOperands(absl::string_view closer, size_t depth) {
    if (depth > kMaxNesting) in_.Fail("operands nested too deeply");
    std::vector<Operand> operands;
    if (in_.Accept(closer)) return operands;
    operands.reserve(depth == 0 ? 3 : 1);
    do {
      Operand operand = ParseOperand(depth);
      if (in_.Accept("|")) {
        operand = {.kind = Operand::kPair, .elements = {std::move(operand), ParseOperand(depth)}};
      }
      operands.push_back(std::move(operand));
    } while (in_.Accept(","));
    in_.Expect(closer);
    return operands;
  }

  Operand ParseOperand(size_t depth) {
    if (in_.Accept("{"))
      return {.kind = Operand::kVector, .elements = ParseOperands("}", depth + 1)};
    if (in_call_ && in_.Accept("(")) {
      return {.kind = Operand::kList, .elements = ParseOperands(")", depth + 1)};
    }
    if (in_.Accept("[")) {
      Operand address = {.kind = Operand::kAddress, .elements = ParseOperands("]", depth + 1)};
      if (address.elements.empty()) in_.Fail("an empty address");
      std::swap(address.value, address.elements[0].value);
      if (in_.peek() == ".unified") address.text = in_.Next();
      return address;
    }
    Operand operand;
    if (in_.peek() == "!" || in_.peek() == "-") {
      const Lexer before = in_;
      operand.prefix = in_.Next()[0];
      if (!in_.AtName() && !in_.AtFloat()) in_ = before;
    }
    if (in_.AtFloat())
      return {.kind = Operand::kSymbol, .prefix = operand.prefix, .text = in_.Next()};
    if (!in_.AtName()) return {.kind = Operand::kInteger, .value = in_.NextInteger()};
    const absl::string_view word = in_.Next();
    if (in_.Accept("["))
      return {.kind = Operand::kElement, .text = word, .elements = ParseOperands("]", depth + 1)};
    const absl::string_view name = word.substr(0, word.find('.'));
    operand.reg = FindRegister(name);
    operand.kind = operand.reg == kNoReg ? Operand::kSymbol : Operand::kRegister;
    operand.text = operand.reg == kNoReg ? word : word.substr(name.size());
    if (in_.peek() == "+" || in_.peek() == "-") {
      if (operand.kind == Operand::kRegister && depth == 0) in_.Fail("a register with an offset");
      operand.value = in_.NextInteger();
    }
    return operand;
  }

  static const Declared* FindDeclaration(const Scope& scope, absl::string_view name) {
    if (const auto it = scope.singles.find(name); it != scope.singles.end()) return &it->second;
    for (size_t split = name.size(); split > 1 && absl::ascii_isdigit(name[split - 1]);) {
      const auto it = scope.ranges.find(name.substr(0, --split));
      int64_t index = 0;
      if (it != scope.ranges.end() && absl::SimpleAtoi(name.substr(split), &index) &&
          index < it->second.count) {
        return &it->second;
      }
    }
    return nullptr;
  }

  Reg FindRegister(absl::string_view name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto it = scope->registers.find(name); it != scope->registers.end())
        return it->second;
      if (const Declared* declared = FindDeclaration(*scope, name)) {
        return scope->registers[name] = function_.AddRegister(declared->type);
      }
    }
    return kNoReg;
  }

  Lexer& in_;
  Module& module_;
  Function& function_;
  std::vector<Scope> scopes_;
  std::map<std::array<int, 3>, int> latest_at_;
  int location_ = -1;
  std::span<Statement> ready_;
  std::deque<std::string> register_names_;  // Function::registers moves its own as it grows.
  absl::string_view inner_suffix_ = "$";
  int inner_names_ = 0;
  uint8_t used_bytes_ = 0;
  bool in_call_ = false;
};

Function ParseFunction(Lexer& in, Module& module, absl::string_view linkage) {
  Function function;
  function.linkage = linkage;
  const absl::string_view start = linkage.empty() ? in.peek() : linkage;
  function.is_kernel = in.Next() == ".entry";
  if (const absl::string_view first = in.peek(); in.Accept(".attribute")) {
    SkipParentheses(in);
    function.attributes = in.Since(first);
  }
  function.signature.results = ParseParameters(in);
  function.name = in.NextName();
  function.signature.parameters = ParseParameters(in);
  while (in.AtDirective()) {
    if (SkipRemark(in)) continue;
    if (in.peek() == ".pragma") {
      function.pragmas.push_back(ParseUpToSemicolon(in, in.peek()));
      continue;
    }
    std::vector<int64_t>& values = function.directives[in.Next()];
    values.clear();
    while (in.AtInteger() || in.Accept(",")) values.push_back(in.NextInteger());
  }
  function.has_body = !in.Accept(";");
  if (function.has_body) BodyParser(in, module, function).Parse();
  function.text = in.Since(start);
  return function;
}

void ParseFile(Lexer& in, Module& module) {
  std::string& path = module.files[static_cast<int>(in.NextInteger())];
  const absl::string_view quoted = in.Next();
  if (quoted[0] != '"') in.Fail("no file name");
  const absl::string_view text = quoted.substr(1, quoted.size() - 2);
  if (!absl::CUnescape(text, &path)) path = std::string(text);
  while (in.Accept(",")) in.NextInteger();
}

// Only the names of inlined functions are kept.
void ParseSection(Lexer& in, Module& module) {
  if (!in.Accept(".debug_str")) return in.SkipPast('}');
  in.Expect("{");
  std::string* text = nullptr;
  while (!in.Accept("}")) {
    if (in.AtInteger()) {
      const char c = static_cast<char>(in.NextInteger());
      if (c == 0) text = nullptr;
      if (text != nullptr) *text += c;
    } else if (const absl::string_view token = in.Next(); in.Accept(":")) {
      text = &module.debug_strings[token];
    }
  }
}

void ParseHeader(Lexer& in, Module& module) {
  in.Expect(".version");
  const absl::string_view version = in.Next();
  const size_t dot = version.find('.');
  uint32_t major = 0, minor = 0;
  if (dot == version.npos || !absl::SimpleAtoi(version.substr(0, dot), &major) ||
      !absl::SimpleAtoi(version.substr(dot + 1), &minor) || major > 99 || minor > 9) {
    in.Fail("no version");
  }
  module.version = static_cast<int>(major * 10 + minor);
  in.Expect(".target");
  do {
    if (in.Accept("debug")) {
      module.debug = true;
    } else {
      module.target.push_back(in.NextName());
    }
  } while (in.Accept(","));
  if (module.target.empty()) in.Fail("no target");
}

void ParseItems(Lexer& in, Module& module, std::vector<Item>& items) {
  while (!in.peek().empty()) {
    const absl::string_view linkage = IsLinkage(in.peek()) ? in.Next() : "";
    if (in.peek() == ".entry" || in.peek() == ".func") {
      items.emplace_back(ParseFunction(in, module, linkage));
    } else if (IsSpace(in.peek())) {
      for (Variable& variable : ParseVariables(in, module, linkage))
        items.emplace_back(std::move(variable));
    } else if (in.Accept(".address_size")) {
      module.address_size = static_cast<int>(in.NextInteger());
    } else if (in.Accept(".file")) {
      ParseFile(in, module);
    } else if (in.Accept(".section")) {
      ParseSection(in, module);
    } else if (in.peek() == ".pragma" || in.peek() == ".alias") {
      items.emplace_back(ParseUpToSemicolon(in, in.peek()));
    } else if (!SkipRemark(in) && !in.Accept(";")) {
      in.Fail("an unknown directive");
    }
  }
}

}  // namespace

Module Parse(absl::string_view text) {
  Lexer in(text.substr(0, text.find('\0')));
  Module module;
  ParseHeader(in, module);
  ParseItems(in, module, module.items);
  return module;
}

void ParseItems(std::string text, Module& module, std::vector<Item>& items) {
  Lexer in(module.Keep(std::move(text)));
  ParseItems(in, module, items);
}

void ParseBody(std::string text, std::vector<Statement> ready, Module& module, Function& function) {
  Lexer in(module.Keep(std::move(text)));
  BodyParser(in, module, function).Replace(ready);
}

}  // namespace cudaguard::instrument
