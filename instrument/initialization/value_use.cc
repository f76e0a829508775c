#include "instrument/initialization/value_use.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

// What an instruction does with one of its sources.
enum class Role : uint8_t {
  kMayDrop,
  kCopies,
  kComputes,
  kStores,
  kDecides,  // An address or a branch.
};

bool IsOneOf(const Statement& statement, std::initializer_list<absl::string_view> names) {
  return std::ranges::count(names, statement.name()) != 0;
}

Role RoleOf(const Statement& statement, size_t operand) {
  if (statement.operands[operand].kind == Operand::kAddress) return Role::kDecides;
  if (statement.Is("st")) return statement.Has("param") ? Role::kMayDrop : Role::kStores;
  if (IsOneOf(statement, {"atom", "red"}))
    return statement.Has("exch") ? Role::kStores : Role::kDecides;
  if (IsOneOf(statement, {"selp", "slct"})) return operand == 3 ? Role::kComputes : Role::kMayDrop;
  if (IsOneOf(statement, {"and", "or", "lop3"})) {
    const bool with_constant =
        statement.operands.back().kind == Operand::kInteger && !statement.Is("lop3");
    return with_constant ? Role::kCopies : Role::kMayDrop;
  }
  // A comparison that is combined with another may be overruled by it.
  if (statement.Is("setp") && statement.operands.size() > 3) return Role::kMayDrop;
  // Whole bytes are shifted to pack them, and anything less to multiply.
  if (statement.Is("shl") && statement.operands.back().value % 8 != 0) return Role::kComputes;
  if (IsOneOf(statement, {"mov", "cvt", "cvta", "shl", "shr", "bfe", "not"})) return Role::kCopies;
  if (IsOneOf(statement, {"prmt", "bfi", "shf", "shfl"})) return Role::kMayDrop;
  return EffectOf(statement) == Effect::kPure ? Role::kComputes : Role::kMayDrop;
}

template <typename Visit>
void ForEachSource(const Statement& statement, const Visit& visit) {
  for (size_t i = HasPlainResult(statement) ? 1 : 0; i < statement.operands.size(); ++i)
    statement.operands[i].ForEachRegister([&](Reg reg) { visit(reg, RoleOf(statement, i)); });
}

// The registers whose value reaches memory, an address or a branch, with nothing to drop it.
std::vector<bool> FindConsequential(const Function& function) {
  std::vector<std::vector<Reg>> sources(function.registers.size());
  std::vector<Reg> due;
  for (const Statement& statement : function.body) {
    if (statement.guard != kNoReg) due.push_back(statement.guard);
    ForEachSource(statement, [&](Reg source, Role role) {
      if (role >= Role::kStores) due.push_back(source);
      if (role != Role::kCopies && role != Role::kComputes && !statement.Is("shfl")) return;
      ForEachDefinition(statement, [&](Reg result) { sources[result].push_back(source); });
    });
  }
  std::vector<bool> found(function.registers.size());
  while (!due.empty()) {
    const Reg reg = due.back();
    due.pop_back();
    if (found[reg]) continue;
    found[reg] = true;
    due.insert(due.end(), sources[reg].begin(), sources[reg].end());
  }
  return found;
}

}  // namespace

std::vector<uint8_t> FindUsedResults(const Function& function) {
  const std::vector<bool> consequential = FindConsequential(function);
  std::vector<uint8_t> results(function.body.size());
  // Walking back: the registers that will be computed with before any branch, and under which
  // guard.
  using Guard = std::pair<Reg, bool>;
  constexpr Guard kAlways = {kNoReg, false};
  absl::flat_hash_map<Reg, Guard> used;
  for (size_t i = function.body.size(); i-- > 0;) {
    const Statement& statement = function.body[i];
    if (IsOneOf(statement, {"bra", "brx", "ret", "exit", "trap"})) used.clear();
    const Guard guard =
        statement.guard == kNoReg ? kAlways : Guard{statement.guard, statement.guard_negated};
    std::optional<Guard> result_is_used;
    bool has_consequence = false;
    int element = 0;
    const auto define = [&](Reg reg) {
      has_consequence |= consequential[reg];
      const auto found = used.find(reg);
      if (found == used.end()) return;
      if (found->second == kAlways || found->second == guard) results[i] |= 1 << element;
      if (guard == kAlways || found->second == kAlways || found->second == guard)
        result_is_used = guard == kAlways ? found->second : guard;
      used.erase(found);
    };
    if (HasPlainResult(statement) && !statement.operands[0].elements.empty()) {
      for (const Operand& part : statement.operands[0].elements) {
        part.ForEachRegister(define);
        element = std::min(element + 1, 8);
      }
    } else {
      ForEachDefinition(statement, define);
    }
    const auto use = [&](Reg reg, Guard when) {
      if (const auto [entry, is_new] = used.try_emplace(reg, when); when == kAlways)
        entry->second = when;
    };
    ForEachSource(statement, [&](Reg source, Role role) {
      if (role == Role::kDecides || (role == Role::kComputes && has_consequence))
        use(source, guard);
      if (role == Role::kCopies && result_is_used) use(source, *result_is_used);
    });
  }
  return results;
}

}  // namespace cudaguard::instrument
