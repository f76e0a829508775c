#include "instrument/ptx/lock_step.h"

#include <algorithm>
#include <optional>

#include "instrument/ptx/values.h"

namespace cudaguard::instrument {
namespace {

bool TakesWarpMask(const Statement& statement) {
  return statement.Has("sync") && !statement.operands.empty() &&
         (statement.Is("shfl") || statement.Is("vote") || statement.Is("match") ||
          statement.Is("redux") || (statement.Is("bar") && statement.Has("warp")));
}

}  // namespace

bool MayRelyOnLockStep(const Module& module) {
  const auto relies = [](const Statement& s) { return s.Is("activemask") || s.Has("volatile"); };
  return std::ranges::any_of(module.items, [&](const Item& item) {
    const Function* function = std::get_if<Function>(&item);
    return function != nullptr && std::ranges::any_of(function->body, relies);
  });
}

bool HasPartialWarpMask(const Function& function, const NameMap<const Variable*>& variables) {
  if (std::ranges::none_of(function.body, TakesWarpMask)) return false;
  const Symbols symbols(function, variables);
  const Values values(function, symbols);
  return std::ranges::any_of(function.body, [&](const Statement& statement) {
    if (!TakesWarpMask(statement)) return false;
    const std::optional<int64_t> mask = values.ConstantOf(statement.operands.back());
    return mask && static_cast<uint32_t>(*mask) != UINT32_MAX;
  });
}

}  // namespace cudaguard::instrument
