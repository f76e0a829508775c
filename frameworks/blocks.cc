#include "frameworks/blocks.h"

#include <pthread.h>

#include <algorithm>
#include <optional>

#include "base/options.h"
#include "base/thread_id.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

// A forked worker drops its copies of the parent's arrays, and may have inherited our locks held.
bool IsForkedChild() {
  static bool forked = false;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return forked;
}

bool Add(uint64_t address, uint64_t size, uint64_t reserved, const char* api, bool is_for_graphs) {
  if (IsForkedChild() || size == 0) return true;
  const std::optional<Allocation> pool = Shadow().FindOuter(address);
  if (!pool || pool->freed() || !pool->Holds(address, size)) return false;
  const bool is_followed =
      (pool->kind == MemoryKind::kDevice || pool->kind == MemoryKind::kStreamOrdered) &&
      !pool->is_exported && !is_for_graphs && GetOptions().uninitialized != Sampling::kOff;
  // From now on what is written is noted in the blocks.
  if (!pool->unwritten.empty()) Shadow().NoteWritten(pool->address, pool->end());
  Shadow().Insert({.address = address,
                   .size = size,
                   .margin_after = std::clamp(reserved, size, pool->end() - address) - size,
                   .allocated_at = NextSequence(),
                   .context = pool->context,
                   .api = api,
                   .stack = CaptureStack(),
                   .thread = ThreadId(),
                   .device = pool->device,
                   .kind = MemoryKind::kPoolBlock,
                   .tier = pool->tier,
                   .stays_with_graphs = is_for_graphs,
                   .unwritten = {0, is_followed ? size : 0}});
  return true;
}

}  // namespace

bool AddBlock(uint64_t address, uint64_t size, uint64_t reserved, const char* api) {
  return Add(address, size, reserved, api, AnyCaptureInProgress());
}

bool AddGraphBlock(uint64_t address, uint64_t size, uint64_t reserved, const char* api) {
  return Add(address, size, reserved, api, true);
}

void FreeBlock(uint64_t address) {
  if (IsForkedChild()) return;
  const std::optional<Allocation> block = Shadow().MarkBlockFreed(address, CaptureStack());
  // It may be a temporary of the graph being captured, which every replay will use again.
  if (block && (block->stays_with_graphs || AnyCaptureInProgress())) Shadow().Erase(*block);
}

void ForgetBlocks(uint64_t address, uint64_t size) {
  if (IsForkedChild()) return;
  const Allocation cover{.address = address,
                         .size = size,
                         .allocated_at = NextSequence(),
                         .kind = MemoryKind::kPoolBlock};
  Shadow().Insert(cover);
  Shadow().Erase(cover);
}

}  // namespace cudaguard
