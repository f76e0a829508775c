// What an instruction reads, writes and tolerates.
#pragma once

#include <cstdint>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

enum class Effect : uint8_t {
  kPure,      // It may move anywhere between its inputs and its uses.
  kLoad,      // A plain load: it may pass other loads.
  kStore,     // A plain store.
  kInOrder,   // It may be copied into a branch, but no load may pass it.
  kWarpWide,  // It may be copied into a branch that the whole warp takes.
  kBarrier,   // It must stay where it is, once. So must whatever we do not know.
};

Effect EffectOf(const Statement& statement);

// Whether the first operand is certainly a result. If not, we take it as both read and written.
bool HasPlainResult(const Statement& statement);

template <typename Visit>
void ForEachDefinition(const Statement& statement, const Visit& visit) {
  if (statement.operands.empty() || statement.operands[0].kind == Operand::kAddress) return;
  statement.operands[0].ForEachRegister(visit);
}

template <typename Visit>
void ForEachUse(const Statement& statement, const Visit& visit) {
  if (statement.guard != kNoReg) visit(statement.guard);
  for (size_t i = HasPlainResult(statement) ? 1 : 0; i < statement.operands.size(); ++i) {
    statement.operands[i].ForEachRegister(visit);
  }
  if (statement.extra != kNoReg) visit(statement.extra);
  for (const Reg reg : statement.check_inputs) visit(reg);
}

// Whether it is `name` on integers, with plain wrap-around, into one register.
bool IsIntegerOperation(const Statement& statement, absl::string_view name, size_t sources);

}  // namespace cudaguard::instrument
