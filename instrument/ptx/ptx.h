// A PTX module as data. Scopes are flattened and debug information is reduced to source lines.
// Views point into the parsed text, or into Module::strings.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

// The module is malformed, or uses something that we cannot rewrite safely.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename Value>
using NameMap = std::unordered_map<absl::string_view, Value, absl::Hash<absl::string_view>>;

using Reg = int32_t;  // Index into Function::registers.
inline constexpr Reg kNoReg = -1;

struct Operand {
  enum Kind : uint8_t {
    kRegister,  // `text` is a selector such as ".b0", if any.
    kInteger,
    kSymbol,   // A variable plus `value`, a label, a function, a special register or a float.
    kVector,   // {a, b}
    kAddress,  // [a + value], or [a, b] for textures.
    kList,     // (a, b)
    kPair,     // a|b
    kElement,  // text[a]
  };
  Kind kind = kInteger;
  char prefix = 0;  // '!' or '-'.
  Reg reg = kNoReg;
  int64_t value = 0;
  absl::string_view text;
  std::vector<Operand> elements;

  static Operand Of(Reg reg) { return {.kind = kRegister, .reg = reg}; }
  static Operand Named(absl::string_view name) { return {.kind = kSymbol, .text = name}; }
  bool IsPlainRegister() const { return kind == kRegister && prefix == 0 && text.empty(); }

  template <typename Visit>
  void ForEachRegister(const Visit& visit) const {
    if (kind == kRegister) visit(reg);
    for (const Operand& element : elements) element.ForEachRegister(visit);
  }
};

struct Statement {
  enum Kind : uint8_t {
    kInstruction,
    kLabel,
    kDirective,  // `opcode` is its text, and `operands` its label list, if any.
  };
  Kind kind = kInstruction;
  bool guard_negated = false;
  uint8_t used_bytes = 0;  // Of a load that the compiler widened: those up to the last it needs.
  Reg guard = kNoReg;
  // Computed for its check: the bytes that a copy with .ignore_oob reads, or where a launch from
  // the device has its LaunchHeader.
  Reg extra = kNoReg;
  int location = -1;         // Index into Function::locations.
  absl::string_view label;   // Of a label, or the name that a directive declares.
  absl::string_view opcode;  // With its modifiers.
  std::vector<Operand> operands;
  absl::InlinedVector<Reg, 3> check_inputs;  // Further registers that its check will read.

  absl::string_view name() const { return opcode.substr(0, opcode.find('.')); }
  absl::string_view type() const { return opcode.substr(opcode.rfind('.') + 1); }
  bool Is(absl::string_view base) const { return kind == kInstruction && name() == base; }
  // Has("shared") holds for .shared and .shared::cta.
  bool Has(absl::string_view modifier) const;
};

// 32 for "f32", and so on; 0 if `type` is none.
int TypeBits(absl::string_view type);

struct Register {
  std::string type;  // Such as ".b32".
  int bits = 0;      // 1 for a predicate, 0 for a vector.
  std::string name;
  bool is_parameter = false;
};

struct Variable {
  absl::string_view text;   // The declaration, without its semicolon.
  absl::string_view space;  // Such as "shared".
  absl::string_view name;
  uint64_t size = 0;  // 0 if it is not stated.
  uint64_t alignment = 1;
  bool is_extern = false;
  bool is_pointer = false;                    // A parameter marked .ptr.
  std::vector<absl::string_view> references;  // The names in its initialiser.
};

struct Location {
  int file = 0;
  int line = 0;
  absl::string_view function_label;  // Key of Module::debug_strings, if it was inlined.
  int inlined_at = -1;
};

struct Signature {
  std::vector<Variable> results;
  std::vector<Variable> parameters;
};

struct Function {
  absl::string_view linkage;  // ".visible", ".extern", ".weak" or nothing.
  absl::string_view text;     // As it was parsed.
  absl::string_view attributes;
  absl::string_view name;
  bool is_kernel = false;
  bool has_body = false;
  bool keeps_lines = false;  // When it is printed.
  Signature signature;
  uint32_t parameter_base = 0;  // Not in the text: see KernelResources.
  std::map<absl::string_view, std::vector<int64_t>> directives;  // Such as .maxntid.
  std::vector<absl::string_view> pragmas;
  std::vector<Register> registers;
  std::vector<Variable> variables;  // Those of the body, but for the arguments of calls.
  NameMap<Signature> prototypes;    // Of its indirect calls.
  std::vector<Statement> body;
  std::vector<Location> locations;
  int replacements = 0;  // Of its body so far.

  Reg AddRegister(absl::string_view type);

 private:
  std::map<std::string, int> registers_of_type_;
};

// Where each parameter starts in the packed parameters, then where they end.
std::vector<uint32_t> ParameterOffsets(const Function& kernel);

// A view is a directive that we only pass on.
using Item = std::variant<absl::string_view, Variable, Function>;

struct Module {
  int version = 0;  // 83 for 8.3.
  std::vector<absl::string_view> target;
  bool debug = false;
  int address_size = 32;
  std::vector<Item> items;
  std::map<int, std::string> files;
  NameMap<std::string> debug_strings;
  std::deque<std::string> strings;

  absl::string_view Keep(std::string text) { return strings.emplace_back(std::move(text)); }
};

// 90 for sm_90a; 0 if the target has no number.
int ArchitectureOf(const Module& module);

}  // namespace cudaguard::instrument
