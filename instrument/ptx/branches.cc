#include "instrument/ptx/branches.h"

#include <algorithm>

#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kMaxStatements = 12;

}  // namespace

size_t EndOfShortBranch(const std::vector<Statement>& body, size_t branch) {
  const Statement& jump = body[branch];
  if (!jump.Is("bra") || jump.guard == kNoReg || jump.operands.size() != 1) return 0;
  int accesses = 0;
  for (size_t i = branch + 1; i < body.size() && i <= branch + kMaxStatements + 1; ++i) {
    const Statement& statement = body[i];
    if (statement.kind == Statement::kLabel) {
      return statement.label == jump.operands[0].text && accesses > 0 ? i : 0;
    }
    const Effect effect = EffectOf(statement);
    bool blocks = statement.guard != kNoReg ||
                  (effect > Effect::kStore && !statement.Is("atom") && !statement.Is("red") &&
                   !(statement.Has("volatile") && statement.Has("shared")));
    ForEachDefinition(statement, [&](Reg reg) { blocks |= reg == jump.guard; });
    if (blocks) return 0;
    accesses += effect != Effect::kPure;
  }
  return 0;
}

void DropNeedlessLabels(Function& function) {
  std::vector<Statement>& body = function.body;
  const auto jumps_to_next = [&](size_t i) {
    if (!body[i].Is("bra") || body[i].operands.size() != 1) return false;
    for (size_t next = i + 1; next < body.size() && body[next].kind == Statement::kLabel; ++next) {
      if (body[next].label == body[i].operands[0].text) return true;
    }
    return false;
  };
  NameMap<bool> mentioned;
  std::vector<Statement> result;
  for (size_t i = 0; i < body.size(); ++i) {
    if (jumps_to_next(i)) continue;
    for (const Operand& operand : body[i].operands) {
      if (operand.kind == Operand::kSymbol) mentioned[operand.text] = true;
    }
    result.push_back(std::move(body[i]));
  }
  std::erase_if(result, [&](const Statement& statement) {
    return statement.kind == Statement::kLabel && !mentioned.contains(statement.label);
  });
  body = std::move(result);
}

void PredicateShortBranches(Function& function) {
  std::vector<Statement>& body = function.body;

  std::vector<size_t> first_seen(function.registers.size(), body.size()),
      last_seen(first_seen.size());
  for (size_t i = 0; i < body.size(); ++i) {
    const auto see = [&](Reg reg) {
      first_seen[reg] = std::min(first_seen[reg], i);
      last_seen[reg] = i;
    };
    ForEachUse(body[i], see);
    ForEachDefinition(body[i], see);
  }

  std::vector<Statement> result;
  for (size_t i = 0; i < body.size(); ++i) {
    const size_t end = EndOfShortBranch(body, i);
    if (end == 0) {
      result.push_back(std::move(body[i]));
      continue;
    }
    const size_t branch = i;
    std::vector<Reg> read;
    for (++i; i < end; ++i) {
      Statement& statement = body[i];
      ForEachUse(statement, [&](Reg reg) { read.push_back(reg); });
      // What is written first and read only in here may be written on either path.
      bool is_temporary = true;
      ForEachDefinition(statement, [&](Reg reg) {
        const Register& info = function.registers[reg];
        is_temporary &= first_seen[reg] == i && last_seen[reg] < end && !info.is_parameter &&
                        std::ranges::count(read, reg) == 0;
      });
      if (!is_temporary || EffectOf(statement) != Effect::kPure || statement.Is("ld")) {
        statement.guard = body[branch].guard;
        statement.guard_negated = !body[branch].guard_negated;
        // Only ever written under a predicate, it would look live from the function's entry on.
        ForEachDefinition(statement, [&](Reg reg) {
          const int bits = function.registers[reg].bits;
          if (!is_temporary || (bits != 32 && bits != 64)) return;
          result.push_back({.opcode = bits == 32 ? "mov.b32" : "mov.b64",
                            .operands = {Operand::Of(reg), Operand()}});
        });
      }
      result.push_back(std::move(statement));
    }
    result.push_back(std::move(body[end]));
  }
  body = std::move(result);
  DropNeedlessLabels(function);
}

}  // namespace cudaguard::instrument
