#include "allocator/packed_pool.h"

#include "allocator/device_traits.h"
#include "allocator/mappings.h"

namespace cudaguard {
namespace {

constexpr uint64_t kChunkBytes = 16 << 20;

}  // namespace

std::optional<uint64_t> PackedPool::Take(CUdevice device, const Request& request) {
  const uint64_t bytes = PackedLayout(request).bytes;
  if (const auto slot = heap_.Take(bytes)) return slot;
  chunk_overhead_ = RoundUp(kRedzoneBefore, request.alignment) - kRedzoneBefore;
  const auto chunk = GuardedMappings().Create(
      device, RoundUp(std::max(kChunkBytes, bytes + chunk_overhead_), TraitsOf(device).granule));
  if (!chunk) return std::nullopt;
  heap_.Give({chunk->address + chunk_overhead_, chunk->bytes - chunk_overhead_});
  return heap_.Take(bytes);
}

void PackedPool::Give(Extent slot) {
  has_recycled_ = true;
  const Extent free = heap_.Give(slot);
  const auto chunk = GuardedMappings().Find(free.address);
  if (!chunk || free.bytes != chunk->bytes - chunk_overhead_) return;
  heap_.Remove(free);
  GuardedMappings().Release(chunk->address);
}

}  // namespace cudaguard
