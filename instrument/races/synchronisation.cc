#include "instrument/races/synchronisation.h"

#include <algorithm>
#include <vector>

#include "instrument/device/abi.h"
#include "instrument/ptx/accesses.h"
#include "instrument/ptx/control_flow.h"
#include "instrument/ptx/effects.h"
#include "instrument/ptx/lock_step.h"

namespace cudaguard::instrument {
namespace {

bool IsOrderedRead(const Statement& statement) {
  return statement.Is("atom") || (statement.Is("ld") && EffectOf(statement) == Effect::kInOrder);
}

// The registers that some branch depends on.
std::vector<bool> FindDeciding(const Function& function, const Values& values) {
  std::vector<bool> found(function.registers.size());
  std::vector<Reg> due;
  for (const Statement& statement : function.body) {
    if (statement.Is("bra") && statement.guard != kNoReg) due.push_back(statement.guard);
  }
  while (!due.empty()) {
    const Reg reg = due.back();
    due.pop_back();
    if (found[reg]) continue;
    found[reg] = true;
    for (const Statement* source : values.Definitions(reg)) {
      if (!source->Is("ld")) ForEachUse(*source, [&](Reg used) { due.push_back(used); });
    }
  }
  return found;
}

// Whether threads may wait for each other through memory, as with a lock or a flag.
bool MayHandOver(const Function& function, const Values& values) {
  if (std::ranges::none_of(function.body, IsOrderedRead)) return false;
  const bool fences = std::ranges::any_of(function.body, [](const Statement& s) {
    return s.Is("membar") || s.Is("fence") || s.Has("release") || s.Has("acq_rel");
  });
  const std::vector<bool> deciding = FindDeciding(function, values);
  const std::vector<int> depths = LoopDepths(function);
  for (size_t i = 0; i < function.body.size(); ++i) {
    const Statement& statement = function.body[i];
    if (!IsOrderedRead(statement) || statement.Has("global")) continue;
    bool decides = false;
    ForEachDefinition(statement, [&](Reg reg) { decides |= deciding[reg]; });
    if (decides && (fences || depths[i] > 0)) return true;
  }
  return false;
}

}  // namespace

Sync SyncOf(const Statement& statement, const Values& values) {
  if (TakesWarpMask(statement)) return Sync::kWarp;
  if (statement.Is("bar") || statement.Is("barrier")) {
    // After a reduction's result comes the barrier's number, then a count of threads if not all.
    const size_t number = statement.Has("red") ? 1 : 0;
    const bool is_plain = !statement.Has("arrive") && !statement.Has("cluster") &&
                          statement.operands.size() == 2 * number + 1 &&
                          values.ConstantOf(statement.operands[number]).has_value();
    return is_plain ? Sync::kBlockBarrier : Sync::kOther;
  }
  if (statement.Is("mbarrier") || statement.Is("mapa") || statement.Is("wgmma") ||
      statement.Is("tcgen05") || statement.Has("bulk") || statement.Has("mbarrier"))
    return Sync::kOther;
  if (!statement.Is("cp")) return Sync::kNone;
  if (statement.Has("commit_group")) return Sync::kCommitCopies;
  return statement.Has("wait_group") || statement.Has("wait_all") ? Sync::kAwaitCopies
                                                                  : Sync::kNone;
}

uint8_t DefeatedChecks(const Function& function, const Values& values) {
  constexpr uint8_t kAllRaces = Sample::kRaces | Sample::kRacesInWarps;
  // An observed write is logged after it is made, so a thread that waits for it may be sooner.
  uint8_t defeated = MayHandOver(function, values) ? kAllRaces | Sample::kUnwritten : 0;
  for (const Statement& statement : function.body) {
    const Sync sync = SyncOf(statement, values);
    if (sync == Sync::kOther) return kAllRaces | Sample::kUnwritten | Sample::kBarriers;
    // Lanes count their own synchronisations, which stay equal only if all of them take part.
    if (sync == Sync::kWarp && ConstantWarpMask(statement, values) != UINT32_MAX)
      defeated |= Sample::kRacesInWarps;
    if (statement.Is("wmma") && !statement.Has("global") && !statement.Has("mma"))
      defeated |= Sample::kRacesInWarps | (statement.Has("store") ? Sample::kUnwritten : 0);
    if (AccessesOf(statement, values).has_unknown && !statement.Has("param") &&
        !statement.Has("global"))
      defeated |= Sample::kUnwritten;
  }
  return defeated;
}

}  // namespace cudaguard::instrument
