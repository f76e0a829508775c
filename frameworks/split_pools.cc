#include "frameworks/split_pools.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/immortal.h"
#include "base/mutex.h"
#include "base/options.h"

namespace cudaguard {
namespace {

struct SplitPools {
  Mutex mutex{LockRank::kFrameworkPools};
  std::vector<const char*> libraries;
};

}  // namespace

void NoteSplitPool(const char* library) {
  auto& pools = Immortal<SplitPools>();
  const std::lock_guard lock(pools.mutex);
  pools.libraries.push_back(library);
}

bool WouldHaveGoneToPool(StackId stack) {
  if (GetOptions().pools != PoolMode::kSplit) return false;
  auto& pools = Immortal<SplitPools>();
  const std::lock_guard lock(pools.mutex);
  return std::ranges::any_of(pools.libraries,
                             [&](const char* library) { return PassesThrough(stack, library); });
}

}  // namespace cudaguard
