#include "instrument/ptx/values.h"

#include <algorithm>
#include <bit>

#include "absl/strings/match.h"
#include "instrument/ptx/control_flow.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr int kAllZeros = 30;
// Numbers below this mean the same in a signed or unsigned register of 32 or 64 bits.
constexpr int64_t kSmall = int64_t{1} << 30;

int ZerosOf(uint64_t value) { return std::min(std::countr_zero(value), kAllZeros); }

bool IsNatural(const std::optional<Range>& range) {
  return range && range->variable == nullptr && range->low >= 0;
}

std::optional<Range> Sum(const std::optional<Range>& a, const std::optional<Range>& b) {
  if (!a || !b || (a->variable != nullptr && b->variable != nullptr)) return std::nullopt;
  return Range{a->variable != nullptr ? a->variable : b->variable, a->low + b->low,
               a->high + b->high};
}

std::optional<Range> Product(const std::optional<Range>& a, const std::optional<Range>& b) {
  if (!IsNatural(a) || !IsNatural(b)) return std::nullopt;
  return Range{nullptr, a->low * b->low, a->high * b->high};
}

std::optional<Range> UpTo(int64_t high) { return Range{nullptr, 0, high}; }

// Of any value of that type.
std::optional<Range> TypeRange(absl::string_view type) {
  if (type == "u8") return UpTo(0xff);
  return type == "u16" ? UpTo(0xffff) : std::nullopt;
}

}  // namespace

Symbols::Symbols(const Function& function, const NameMap<const Variable*>& of_module)
    : of_module_(of_module) {
  for (const auto* list : {&function.signature.parameters, &function.variables}) {
    for (const Variable& variable : *list) own_[variable.name] = &variable;
  }
}

const Variable* Symbols::Find(const Operand& operand) const {
  if (operand.kind != Operand::kSymbol) return nullptr;
  for (const auto* map : {&own_, &of_module_}) {
    if (const auto it = map->find(operand.text); it != map->end()) return it->second;
  }
  return nullptr;
}

bool IsGlobalCast(const Statement& statement) {
  return statement.Is("cvta") && statement.Has("global") && statement.operands.size() == 2;
}

absl::string_view ResultType(const Statement& conversion) {
  const absl::string_view rest = conversion.opcode.substr(0, conversion.opcode.rfind('.'));
  return rest.substr(rest.rfind('.') + 1);
}

Values::Values(const Function& function, const Symbols& symbols)
    : function_(function),
      symbols_(symbols),
      live_at_entry_(LiveAtEntry(function)),
      facts_(function.registers.size()) {
  for (const Statement& statement : function.body) {
    ForEachDefinition(statement, [&](Reg reg) { facts_[reg].definitions.push_back(&statement); });
  }
  FindTrailingZeros();
  for (const Statement& statement : function.body) {
    if (statement.operands.empty() || OnlyDefinition(statement.operands[0]) == nullptr) continue;
    const Reg reg = statement.operands[0].reg;
    facts_[reg].uniform = IsUniform(statement);
    const std::optional<Range> range = RangeOf(statement);
    const int bits = function.registers[reg].bits;
    if (range && (bits >= 32 ? range->low > -kSmall && range->high < kSmall
                             : bits == 16 && IsNatural(range) && range->high < 0x8000)) {
      facts_[reg].range = range;
    }
  }
}

const Statement* Values::OnlyDefinition(const Operand& operand) const {
  if (!operand.IsPlainRegister() || function_.registers[operand.reg].is_parameter) return nullptr;
  const auto& definitions = facts_[operand.reg].definitions;
  return definitions.size() == 1 ? definitions[0] : nullptr;
}

const Statement* Values::DominatingDefinition(const Operand& operand) const {
  const Statement* definition = OnlyDefinition(operand);
  return definition != nullptr && !live_at_entry_[operand.reg] ? definition : nullptr;
}

const Statement* Values::Computation(const Operand& operand) const {
  const Statement* definition = DominatingDefinition(operand);
  return definition != nullptr && !definition->Is("mov") ? definition : nullptr;
}

Displaced Values::Undisplace(const Operand& operand) const {
  Displaced sum = {&operand, 0};
  for (int step = 0; step < 16 && Computation(*sum.operand) != nullptr; ++step) {
    const std::optional<Displaced> source = AsDisplacement(*Computation(*sum.operand));
    if (!source || Computation(*source->operand) == nullptr) break;
    sum = {source->operand, sum.offset + source->offset};
  }
  return sum;
}

bool Values::IsUniform(const Statement& statement) const {
  if (EffectOf(statement) != Effect::kPure) return false;
  if (statement.Is("ld") && !function_.is_kernel) return false;
  bool uniform = true;
  ForEachUse(statement, [&](Reg reg) { uniform &= facts_[reg].uniform; });
  for (const Operand& operand : statement.operands) {
    uniform &= !absl::StartsWith(operand.text, "%tid") && !absl::StartsWith(operand.text, "%lane");
  }
  return uniform;
}

std::optional<Range> Values::SpecialRange(absl::string_view name) const {
  if (name == "%laneid") return UpTo(31);
  if (!absl::StartsWith(name, "%tid.")) return std::nullopt;
  int64_t threads = 1024;
  for (const absl::string_view directive : {".maxntid", ".reqntid"}) {
    const auto it = function_.directives.find(directive);
    if (it == function_.directives.end()) continue;
    int64_t product = 1;
    for (const int64_t extent : it->second) {
      product = std::min(product * std::clamp<int64_t>(extent, 1, 1024), threads);
    }
    threads = product;
  }
  return UpTo(threads - 1);
}

std::optional<Range> Values::RangeOf(const Operand& operand) const {
  if (operand.IsPlainRegister()) return facts_[operand.reg].range;
  if (operand.prefix != 0 || operand.value <= -kSmall || operand.value >= kSmall)
    return std::nullopt;
  const Variable* variable = symbols_.Find(operand);
  if (variable == nullptr && operand.kind != Operand::kInteger) return SpecialRange(operand.text);
  return Range{variable, operand.value, operand.value};
}

std::optional<int64_t> Values::ConstantOf(const Operand& operand) const {
  const std::optional<Range> range = RangeOf(operand);
  if (!range || range->variable != nullptr || range->low != range->high) return std::nullopt;
  return range->low;
}

std::optional<Range> Values::RangeOf(const Statement& statement) const {
  const auto source = [&](size_t i) { return RangeOf(statement.operands[i]); };
  const auto is = [&](absl::string_view name, size_t sources) {
    return IsIntegerOperation(statement, name, sources);
  };
  if (statement.Is("ld")) return TypeRange(statement.type());
  if (const std::optional<Displaced> sum = AsDisplacement(statement)) {
    return Sum(RangeOf(*sum->operand), Range{nullptr, sum->offset, sum->offset});
  }
  if (statement.Is("cvta") && statement.operands.size() == 2) {
    const std::optional<Range> range = source(1);
    return range && range->variable != nullptr ? range : std::nullopt;
  }
  if (is("cvt", 1)) {
    const int bits = std::min(TypeBits(statement.type()), TypeBits(ResultType(statement)));
    const std::optional<Range> range = source(1);
    if (range && range->low >= 0 &&
        (bits >= 32 || (IsNatural(range) && range->high >> (bits - 1) == 0))) {
      return range;
    }
    return TypeBits(ResultType(statement)) > bits ? TypeRange(statement.type()) : std::nullopt;
  }
  if (is("add", 2)) return Sum(source(1), source(2));
  if (is("mul", 2)) {
    const bool widens_unsigned = statement.opcode == "mul.wide.u16" && !source(1);
    return Product(widens_unsigned ? TypeRange("u16") : source(1), source(2));
  }
  if (is("mad", 3)) return Sum(Product(source(1), source(2)), source(3));
  if (statement.operands.size() < 3) return std::nullopt;
  const std::optional<Range> a = source(1), b = source(2);
  if (is("sub", 2) && IsNatural(b)) return Sum(a, Range{nullptr, -b->high, -b->low});
  if (is("and", 2) && (IsNatural(a) || IsNatural(b))) {
    return UpTo(std::min(IsNatural(a) ? a->high : kSmall, IsNatural(b) ? b->high : kSmall));
  }
  if (is("bfe", 3) && statement.type()[0] == 'u') {
    const int64_t width = ConstantOf(statement.operands[3]).value_or(-1);
    if (width >= 0 && width < 30) return UpTo((int64_t{1} << width) - 1);
  }
  if (!IsNatural(b)) return std::nullopt;
  if ((is("or", 2) || is("xor", 2)) && IsNatural(a)) {
    return UpTo((int64_t{1} << std::bit_width(static_cast<uint64_t>(a->high | b->high))) - 1);
  }
  if (is("shl", 2) && b->high < 30) {
    return Product(a, Range{nullptr, int64_t{1} << b->low, int64_t{1} << b->high});
  }
  if (is("shr", 2) && b->low < 32) {
    if (IsNatural(a)) return UpTo(a->high >> b->low);
    if (statement.type() == "u32") return UpTo(int64_t{0xffffffff} >> b->low);
  }
  if (is("rem", 2) && b->low > 0 && (IsNatural(a) || statement.type()[0] == 'u')) {
    return UpTo(b->high - 1);
  }
  return std::nullopt;
}

std::optional<Displaced> Values::AsDisplacement(const Statement& statement) const {
  const std::vector<Operand>& operands = statement.operands;
  if (IsIntegerOperation(statement, "mov", 1) || IsGlobalCast(statement)) {
    return Displaced{&operands[1], 0};
  }
  if (operands.size() != 3) return std::nullopt;
  const bool adds = IsIntegerOperation(statement, "add", 2);
  if (const std::optional<int64_t> constant = ConstantOf(operands[2])) {
    // The compiler likes to add with `or` where it knows that no bit carries.
    const bool fills_zeros = IsIntegerOperation(statement, "or", 2) && *constant >= 0 &&
                             *constant >> TrailingZeros(operands[1]) == 0;
    if (adds || fills_zeros) return Displaced{&operands[1], *constant};
    if (IsIntegerOperation(statement, "sub", 2)) return Displaced{&operands[1], -*constant};
  } else if (const std::optional<int64_t> first = ConstantOf(operands[1]); first && adds) {
    return Displaced{&operands[2], *first};
  }
  return std::nullopt;
}

int Values::TrailingZeros(const Operand& operand) const {
  if (operand.IsPlainRegister()) return facts_[operand.reg].trailing_zeros;
  if (operand.kind == Operand::kInteger) return ZerosOf(operand.value);
  const Variable* variable = symbols_.Find(operand);
  return variable == nullptr ? 0 : ZerosOf(variable->alignment | operand.value);
}

int Values::TrailingZerosOf(const Statement& statement) const {
  const auto zeros = [&](size_t i) { return TrailingZeros(statement.operands[i]); };
  const auto is = [&](absl::string_view name, size_t sources) {
    return IsIntegerOperation(statement, name, sources);
  };
  if (is("mov", 1) || is("cvt", 1) || is("neg", 1)) return zeros(1);
  if (statement.Is("cvta") && statement.operands.size() == 2) return std::min(zeros(1), 10);
  if (is("add", 2) || is("sub", 2) || is("or", 2) || is("xor", 2) || is("selp", 3) ||
      is("min", 2) || is("max", 2)) {
    return std::min(zeros(1), zeros(2));
  }
  if (is("and", 2)) return std::max(zeros(1), zeros(2));
  if (is("mul", 2)) return zeros(1) + zeros(2);
  if (is("mad", 3)) return std::min(zeros(1) + zeros(2), zeros(3));
  if (!is("shl", 2)) return 0;
  const Operand& shift = statement.operands[2];
  return zeros(1) + (shift.kind == Operand::kInteger ? static_cast<int>(shift.value & 31) : 0);
}

// Starts from the best case and weakens it until it holds, so that it sees through loops.
void Values::FindTrailingZeros() {
  std::vector<absl::InlinedVector<const Statement*, 2>> readers(facts_.size());
  std::vector<const Statement*> pending;
  for (size_t reg = 0; reg < facts_.size(); ++reg) {
    const bool is_input = facts_[reg].definitions.empty() || function_.registers[reg].is_parameter;
    facts_[reg].trailing_zeros = is_input ? 0 : kAllZeros;
  }
  const auto weaken = [&](const Statement& statement) {
    const int zeros = TrailingZerosOf(statement);
    ForEachDefinition(statement, [&](Reg reg) {
      if (zeros >= facts_[reg].trailing_zeros) return;
      facts_[reg].trailing_zeros = zeros;
      pending.insert(pending.end(), readers[reg].begin(), readers[reg].end());
    });
  };
  for (const Statement& statement : function_.body) {
    ForEachUse(statement, [&](Reg reg) { readers[reg].push_back(&statement); });
    weaken(statement);
  }
  while (!pending.empty()) {
    const Statement* statement = pending.back();
    pending.pop_back();
    weaken(*statement);
  }
}

}  // namespace cudaguard::instrument
