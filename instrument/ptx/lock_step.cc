#include "instrument/ptx/lock_step.h"

#include <algorithm>
#include <optional>

#include "instrument/ptx/values.h"

namespace cudaguard::instrument {
namespace {

bool MayTalkInBlock(const Statement& statement) {
  return statement.Has("volatile") && !statement.Has("global") && !statement.Has("local");
}

// Whether a volatile store and then a load follow a point where lanes meet again, with no barrier.
// They do meet there while the branch is short, but need not once it holds a check.
bool TalksAfterRejoining(const Function& function, const Values& values) {
  NameMap<bool> is_join, is_behind;
  bool may_be_apart = false, has_stored = false;
  for (const Statement& statement : function.body) {
    if (statement.kind == Statement::kLabel) {
      is_behind[statement.label] = true;
      may_be_apart |= is_join.contains(statement.label);
    } else if (statement.Is("bra") && statement.guard != kNoReg && !statement.Has("uni") &&
               !values.IsUniform(statement.guard)) {
      is_join[statement.operands[0].text] = true;
      may_be_apart |= is_behind.contains(statement.operands[0].text);
    } else if (statement.Is("bar") || statement.Is("barrier") || TakesWarpMask(statement)) {
      may_be_apart = has_stored = false;
    } else if (may_be_apart && MayTalkInBlock(statement)) {
      if (has_stored && statement.Is("ld")) return true;
      has_stored |= statement.Is("st");
    }
  }
  return false;
}

}  // namespace

bool TakesWarpMask(const Statement& statement) {
  return statement.Has("sync") && !statement.operands.empty() &&
         (statement.Is("shfl") || statement.Is("vote") || statement.Is("match") ||
          statement.Is("redux") || (statement.Is("bar") && statement.Has("warp")));
}

std::optional<uint32_t> ConstantWarpMask(const Statement& statement, const Values& values) {
  if (!TakesWarpMask(statement)) return std::nullopt;
  const Operand& mask = statement.operands.back();
  // Values knows only small numbers, and 0xffffffff is none.
  return mask.kind == Operand::kInteger ? mask.value : values.ConstantOf(mask);
}

std::optional<uint32_t> PartialWarpMask(const Statement& statement, const Values& values) {
  const std::optional<uint32_t> mask = ConstantWarpMask(statement, values);
  return mask != UINT32_MAX ? mask : std::nullopt;
}

bool IsUnalignedBarrier(const Statement& statement) {
  return statement.Is("barrier") && !statement.Has("aligned") && !statement.Has("cluster");
}

bool MayRelyOnLockStep(const Module& module) {
  const auto relies = [](const Statement& s) { return s.Is("activemask") || s.Has("volatile"); };
  return std::ranges::any_of(module.items, [&](const Item& item) {
    const Function* function = std::get_if<Function>(&item);
    return function != nullptr && std::ranges::any_of(function->body, relies);
  });
}

void RequireStableWarps(const Function& function, const Symbols& symbols, const Module& module) {
  const auto matters = [](const Statement& s) { return TakesWarpMask(s) || MayTalkInBlock(s); };
  if (std::ranges::none_of(function.body, matters)) return;
  const Values values(function, symbols);
  const auto cannot_widen = [&](const Statement& s) {
    return s.guard != kNoReg && PartialWarpMask(s, values);
  };
  if (std::ranges::any_of(function.body, cannot_widen)) {
    throw Unsupported("it names part of a warp, which a recompiled kernel may take amiss");
  }
  // The original of a debug build has every branch already, and its volatile locals look shared.
  if (!module.debug && TalksAfterRejoining(function, values)) {
    throw Unsupported("its lanes rely on being in step after a branch");
  }
}

}  // namespace cudaguard::instrument
