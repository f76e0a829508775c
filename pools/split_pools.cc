#include "pools/split_pools.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/immortal.h"
#include "base/options.h"

namespace cudaguard {
namespace {

struct SplitPools {
  std::mutex mutex;
  std::vector<const char*> libraries;
  std::unordered_map<StackId, bool> answers;
};

}  // namespace

void NoteSplitPool(const char* library) {
  auto& pools = Immortal<SplitPools>();
  const std::lock_guard lock(pools.mutex);
  pools.libraries.push_back(library);
  pools.answers.clear();
}

bool WouldHaveGoneToPool(StackId stack) {
  if (GetOptions().pools != PoolMode::kSplit) return false;
  auto& pools = Immortal<SplitPools>();
  const std::lock_guard lock(pools.mutex);
  const auto [answer, is_new] = pools.answers.try_emplace(stack);
  if (is_new) {
    answer->second = std::ranges::any_of(
        pools.libraries, [&](const char* library) { return PassesThrough(stack, library); });
  }
  return answer->second;
}

}  // namespace cudaguard
