#include "frameworks/private_pools.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "frameworks/blocks.h"
#include "stacks/python_stack.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

struct Pool {
  uint64_t first_capture = 0;  // 0 if none has used it.
  bool is_shared = false;
  std::map<uint64_t, uint64_t> blocks;  // The most bytes that were handed out at each address.
};

struct Pools {
  Mutex mutex{LockRank::kFrameworkPools};
  std::map<std::pair<uint64_t, uint64_t>, Pool> by_id;
  uint64_t capture = 1;
};

bool IsCompiledGraph() {
  return std::ranges::any_of(CopyPythonStack(), [](const PythonFrame& frame) {
    return absl::EndsWith(*frame.file, "/cudagraph_trees.py");
  });
}

}  // namespace

bool NotePrivateBlock(std::pair<uint64_t, uint64_t> pool_id, uint64_t address, uint64_t reserved) {
  auto& pools = Immortal<Pools>();
  const std::lock_guard lock(pools.mutex);
  Pool& pool = pools.by_id[pool_id];
  if (AnyCaptureInProgress()) {
    if (pool.first_capture == 0) pool.is_shared = IsCompiledGraph();
    if (pool.first_capture == 0) pool.first_capture = pools.capture;
    pool.is_shared |= pool.first_capture != pools.capture;
  } else if (pool.is_shared) {
    return false;
  }
  pool.blocks[address] = std::max(pool.blocks[address], reserved);
  return true;
}

void NoticeCaptureEnded() {
  auto& pools = Immortal<Pools>();
  const std::lock_guard lock(pools.mutex);
  ++pools.capture;
  for (auto& [id, pool] : pools.by_id) {
    if (!pool.is_shared) continue;
    for (const auto& [address, bytes] : std::exchange(pool.blocks, {}))
      ForgetBlocks(address, bytes);
  }
}

}  // namespace cudaguard
