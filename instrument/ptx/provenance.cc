#include "instrument/ptx/provenance.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

bool IsDriverRegister(const Operand& operand) {
  return absl::StartsWith(operand.text, "%envreg") ||
         absl::StartsWith(operand.text, "%reserved_smem");
}

bool IsFromParameters(const Origin& origin) {
  return origin.kind == Origin::kParameter || origin.kind == Origin::kChoice;
}

// An origin that covers both. A kLookup that it makes up has no owner yet.
Origin Join(const Origin& a, const Origin& b) {
  if (a.kind == Origin::kNothing || a == b) return b;
  if (b.kind == Origin::kNothing) return a;
  if (IsFromParameters(a) && IsFromParameters(b)) return {.kind = Origin::kChoice};
  if (a.kind == Origin::kVariable && a.variable == b.variable) {
    return {Origin::kVariable, a.variable, std::min(a.begin, b.begin), std::max(a.end, b.end)};
  }
  return {.kind = Origin::kLookup};
}

}  // namespace

Provenance::Provenance(const Function& function, const Symbols& symbols, const Values& values,
                       size_t max_parameter_roots)
    : function_(function),
      symbols_(symbols),
      values_(values),
      max_parameter_roots_(max_parameter_roots),
      parameter_offsets_(ParameterOffsets(function)),
      nodes_(function.registers.size()) {
  RateRegisters();
  for (const Statement& statement : function.body) {
    if (const std::optional<Origin> array = LocalArray(statement)) {
      local_array_starts_.push_back(array->begin);
    }
  }
  std::sort(local_array_starts_.begin(), local_array_starts_.end());
}

// The compiler packs a function's arrays into one depot, and takes the address of each with an
// add.u64 to the depot's own. All other arithmetic is add.s64.
std::optional<Origin> Provenance::LocalArray(const Statement& statement) const {
  if (statement.opcode != "add.u64" || statement.operands.size() != 3 ||
      statement.operands[2].kind != Operand::kInteger) {
    return std::nullopt;
  }
  const Statement* source = values_.OnlyDefinition(statement.operands[1]);
  if (source != nullptr && source->opcode == "cvta.local.u64" && source->operands.size() == 2) {
    source = values_.OnlyDefinition(source->operands[1]);
  }
  if (source == nullptr || !IsIntegerOperation(*source, "mov", 1)) return std::nullopt;
  const Variable* depot = symbols_.Find(source->operands[1]);
  const uint64_t begin = statement.operands[2].value;
  if (depot == nullptr || !absl::StartsWith(depot->name, "__local_depot") || begin >= depot->size) {
    return std::nullopt;
  }
  const auto next = std::upper_bound(local_array_starts_.begin(), local_array_starts_.end(), begin);
  return Origin{Origin::kVariable, depot, begin,
                next == local_array_starts_.end() ? depot->size : *next};
}

std::optional<uint32_t> Provenance::ParameterWord(const Statement& load, Reg result) const {
  if (!function_.is_kernel || !load.Is("ld") || !load.Has("param") || load.operands.size() != 2 ||
      load.operands[1].kind != Operand::kAddress || TypeBits(load.type()) != 64) {
    return std::nullopt;
  }
  const std::optional<Range> at = values_.RangeOf(load.operands[1].elements[0]);
  const std::vector<Variable>& parameters = function_.signature.parameters;
  if (!at || at->low != at->high || at->variable == nullptr || at->variable->space != "param") {
    return std::nullopt;
  }
  uint64_t offset = at->low + load.operands[1].value;
  for (const Operand& element : load.operands[0].elements) {
    if (element.reg == result) break;
    offset += 8;
  }
  if (at->variable->size < 8 || offset > at->variable->size - 8) return std::nullopt;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (&parameters[i] == at->variable) return parameter_offsets_[i] + offset;
  }
  return std::nullopt;
}

Provenance::Likelihood Provenance::Rate(const Operand& operand) const {
  if (operand.IsPlainRegister()) return nodes_[operand.reg].likelihood;
  return symbols_.Find(operand) != nullptr ? kPointer : kNumber;
}

Provenance::Likelihood Provenance::Rate(const Statement& statement, Reg result) const {
  const std::vector<Operand>& operands = statement.operands;
  const auto is = [&](absl::string_view name, size_t sources) {
    return IsIntegerOperation(statement, name, sources);
  };
  if (statement.Is("cvta") || statement.Is("mapa") || statement.Is("alloca")) return kPointer;
  if (is("mov", 1)) return Rate(operands[1]);
  if (is("cvt", 1)) return Rate(operands[1]) == kPointer ? kPointer : kNumber;
  if (is("mad", 3)) return Rate(operands[3]);
  if (is("sub", 2)) return Rate(operands[2]) == kPointer ? kNumber : Rate(operands[1]);
  if (is("and", 2) && values_.ConstantOf(operands[2]).value_or(-1) >= 0) return kNumber;
  if (is("add", 2) || is("and", 2) || is("or", 2) || is("xor", 2) || is("selp", 3) ||
      is("min", 2) || is("max", 2)) {
    return std::max(Rate(operands[1]), Rate(operands[2]));
  }
  if (function_.registers[result].bits != 64) return kNumber;
  if (statement.Is("ld") && operands.size() > 1 && !operands[1].elements.empty()) {
    const Variable* parameter = symbols_.Find(operands[1].elements[0]);
    if (parameter != nullptr && parameter->is_pointer) return kPointer;
    return TypeBits(statement.type()) == 64 ? kMaybe : kNumber;
  }
  return statement.Is("mov") || EffectOf(statement) != Effect::kPure ? kMaybe : kNumber;
}

const Variable* Provenance::VariableOf(const Operand& operand) const {
  return operand.IsPlainRegister() ? nodes_[operand.reg].variable : symbols_.Find(operand);
}

Provenance::Distance Provenance::DistanceOf(const Statement& statement) const {
  const std::vector<Operand>& operands = statement.operands;
  Distance distance = kNoDistance;
  ForEachUse(statement, [&](Reg reg) { distance = std::max(distance, nodes_[reg].distance); });
  if (IsIntegerOperation(statement, "sub", 2) && Rate(operands[2]) == kPointer &&
      Rate(operands[1]) != kNumber) {
    const Variable *to = VariableOf(operands[1]), *from = VariableOf(operands[2]);
    const bool apart = to != nullptr && from != nullptr && to != from;
    return std::max(distance, apart ? kBetweenVariables : kBetweenPointers);
  }
  // What is clamped is a length within one buffer, unless we know better.
  return distance == kBetweenPointers && IsClamp(statement) ? kNoDistance : distance;
}

// A selp clamps a distance if it chooses by comparing one. By a flag, it chooses a buffer.
bool Provenance::IsClamp(const Statement& statement) const {
  if (statement.Is("min") || statement.Is("max")) return true;
  if (!statement.Is("selp") || statement.operands.size() != 4) return false;
  const Statement* condition = values_.OnlyDefinition(statement.operands[3]);
  if (condition == nullptr || !condition->Is("setp")) return false;
  bool compares_distance = false;
  ForEachUse(*condition,
             [&](Reg reg) { compares_distance |= nodes_[reg].distance != kNoDistance; });
  return compares_distance;
}

void Provenance::RateRegisters() {
  for (size_t reg = 0; reg < nodes_.size(); ++reg) {
    if (function_.registers[reg].is_parameter) nodes_[reg].likelihood = kMaybe;
  }
  for (const Statement& statement : function_.body) {
    if (statement.Is("cvta") && statement.operands.size() == 2 &&
        statement.operands[1].IsPlainRegister()) {
      nodes_[statement.operands[1].reg].likelihood = kPointer;
    }
  }
  // Ratings only rise, and a few passes carry them around a loop.
  for (int pass = 0; pass < 3; ++pass) {
    for (const Statement& statement : function_.body) {
      const std::vector<Operand>& operands = statement.operands;
      Distance distance = kNoDistance;
      const Variable* variable = nullptr;
      bool from_driver = false;
      if (EffectOf(statement) == Effect::kPure && !statement.Is("setp")) {
        distance = DistanceOf(statement);
        for (size_t i = 1; i < operands.size() && variable == nullptr; ++i) {
          variable = VariableOf(operands[i]);
        }
        ForEachUse(statement, [&](Reg reg) { from_driver |= nodes_[reg].from_driver; });
        from_driver |= operands.size() == 2 && IsDriverRegister(operands[1]);
      }
      ForEachDefinition(statement, [&](Reg reg) {
        Node& node = nodes_[reg];
        node.likelihood = std::max(node.likelihood, Rate(statement, reg));
        if (node.likelihood != kPointer) {
          node.distance = std::max(node.distance, distance);
        } else if (variable != nullptr) {
          node.variable = variable;
        }
        node.from_driver |= from_driver;
      });
    }
  }
}

// Null if the sum must count as a root itself.
const Operand* Provenance::BaseOfSum(const Operand& a, const Operand& b) const {
  if (b.kind == Operand::kInteger) return &a;
  if (Rate(a) == Rate(b)) return nullptr;
  const Operand& offset = Rate(a) > Rate(b) ? b : a;
  if (offset.IsPlainRegister() && nodes_[offset.reg].distance != kNoDistance) return nullptr;
  return &offset == &a ? &b : &a;
}

Derivation Provenance::Derive(const Statement& statement, Reg result) {
  const std::vector<Operand>& operands = statement.operands;
  const auto is = [&](absl::string_view name, size_t sources) {
    return IsIntegerOperation(statement, name, sources);
  };
  Derivation derivation = {.statement = &statement,
                           .root = {.kind = Origin::kLookup, .owner = result}};
  const auto derive_from = [&](const Operand* source) {
    const bool may_point =
        source != nullptr && (source->IsPlainRegister() || symbols_.Find(*source) != nullptr);
    if (may_point) derivation.sources.push_back(source);
  };
  if (const std::optional<Origin> array = LocalArray(statement)) {
    derivation.root = *array;
  } else if (const std::optional<uint32_t> word = ParameterWord(statement, result)) {
    const bool known = std::count(parameter_roots_.begin(), parameter_roots_.end(), *word) != 0;
    if (known || parameter_roots_.size() < max_parameter_roots_) {
      if (!known) parameter_roots_.push_back(*word);
      derivation.root = {.kind = Origin::kParameter, .begin = *word};
    }
  } else if (statement.opcode == "alloca.u64" && operands.size() > 1 && operands[1].reg != result) {
    derivation.root = {.kind = Origin::kStack};
  } else if (is("mov", 1) && values_.ConstantOf(operands[1]) == 0) {
    derivation.root = {};
  } else if (is("mov", 1) || (statement.Is("cvta") && operands.size() == 2) ||
             (is("cvt", 1) && Rate(operands[1]) == kPointer)) {
    derive_from(&operands[1]);
  } else if (is("selp", 3)) {
    derivation.sources = {&operands[1], &operands[2]};
  } else if (is("add", 2) || is("or", 2) || is("xor", 2) || is("and", 2)) {
    derive_from(BaseOfSum(operands[1], operands[2]));
  } else if (is("sub", 2) && BaseOfSum(operands[1], operands[2]) == &operands[1]) {
    derive_from(&operands[1]);
  } else if (is("mad", 3) && Rate(operands[3]) != kNumber &&
             BaseOfSum(operands[3], operands[1]) == &operands[3] &&
             BaseOfSum(operands[3], operands[2]) == &operands[3]) {
    derive_from(&operands[3]);
  }
  return derivation;
}

Origin Provenance::OriginOf(const Operand& operand) const {
  if (operand.IsPlainRegister()) return nodes_[operand.reg].origin;
  if (const Variable* variable = symbols_.Find(operand)) {
    return {Origin::kVariable, variable, 0, variable->size};
  }
  return {.kind = values_.ConstantOf(operand) == 0 ? Origin::kNothing : Origin::kLookup};
}

// Tarjan's algorithm, without recursion: registers that derive from each other, as in a loop, are
// solved together, after everything that feeds them.
Origin Provenance::Trace(const Operand& address) {
  if (!address.IsPlainRegister()) return OriginOf(address);
  struct Visit {
    Reg reg;
    std::vector<Reg> sources;
  };
  std::vector<Visit> path;
  std::vector<Reg> unsolved;
  const auto enter = [&](Reg reg) {
    Node& node = nodes_[reg];
    node.order = node.lowest_reachable = ++visited_;
    unsolved.push_back(reg);
    path.push_back({reg});
    for (const Statement* definition : values_.Definitions(reg)) {
      node.derivations.push_back(Derive(*definition, reg));
      for (const Operand* source : node.derivations.back().sources) {
        if (source->IsPlainRegister()) path.back().sources.push_back(source->reg);
      }
    }
  };
  if (nodes_[address.reg].order == 0) enter(address.reg);
  while (!path.empty()) {
    Visit& visit = path.back();
    Node& node = nodes_[visit.reg];
    if (!visit.sources.empty()) {
      const Node& source = nodes_[visit.sources.back()];
      if (source.order == 0) {
        enter(visit.sources.back());
        continue;
      }
      if (!source.solved)
        node.lowest_reachable = std::min(node.lowest_reachable, source.lowest_reachable);
      visit.sources.pop_back();
      continue;
    }
    if (node.lowest_reachable == node.order) {
      const auto first = std::find(unsolved.rbegin(), unsolved.rend(), visit.reg).base() - 1;
      Solve({first, unsolved.end()});
      unsolved.erase(first, unsolved.end());
    }
    path.pop_back();
  }
  return OriginOf(address);
}

int Provenance::OffsetZerosOf(const Derivation& derivation) const {
  const Statement& statement = *derivation.statement;
  int zeros = Node().offset_zeros;
  for (const Operand* source : derivation.sources) {
    if (source->IsPlainRegister()) zeros = std::min(zeros, OffsetZeros(source->reg));
  }
  if (derivation.sources.size() != 1 || statement.operands.size() == 2) return zeros;
  const auto zeros_of = [&](size_t i) { return values_.TrailingZeros(statement.operands[i]); };
  if (statement.Is("mad")) return std::min(zeros, zeros_of(1) + zeros_of(2));
  if (!statement.Is("add") && !statement.Is("sub")) return 0;
  return std::min(zeros, zeros_of(derivation.sources[0] == &statement.operands[1] ? 2 : 1));
}

void Provenance::Solve(const std::vector<Reg>& component) {
  Origin origin;
  int offset_zeros = Node().offset_zeros;
  for (const Reg reg : component) {
    if (function_.registers[reg].is_parameter) origin = Join(origin, {.kind = Origin::kLookup});
    for (const Derivation& derivation : nodes_[reg].derivations) {
      offset_zeros = std::min(offset_zeros, OffsetZerosOf(derivation));
      if (derivation.sources.empty()) origin = Join(origin, derivation.root);
      for (const Operand* source : derivation.sources) origin = Join(origin, OriginOf(*source));
    }
  }
  if (origin.kind == Origin::kLookup && nodes_[component[0]].from_driver) {
    origin = {.kind = Origin::kDriver};
  }
  const bool needs_owner = origin.kind == Origin::kLookup && origin.owner == kNoReg;
  // Where several registers are reassigned, as when two buffers swap, one cache would thrash.
  const auto is_reassigned = [&](Reg reg) { return nodes_[reg].derivations.size() > 1; };
  const bool share = std::count_if(component.begin(), component.end(), is_reassigned) <= 1;
  for (const Reg reg : component) {
    nodes_[reg].origin = origin;
    if (needs_owner) nodes_[reg].origin.owner = share ? component[0] : reg;
    nodes_[reg].offset_zeros = offset_zeros;
    nodes_[reg].solved = true;
  }
}

}  // namespace cudaguard::instrument
