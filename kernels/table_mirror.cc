#include "kernels/table_mirror.h"

#include <pthread.h>

#include <algorithm>

namespace cudaguard {
namespace {

constexpr size_t kMostErasedKept = 8192;

instrument::Layer LayerOf(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kPoolBlock ? instrument::Layer::kPoolBlocks
                                                   : instrument::Layer::kAllocations;
}

// A registered range may be part of a larger buffer, all of which the device may be able to read.
bool HasExactBounds(const Allocation& allocation) {
  return allocation.kind != MemoryKind::kRegistered;
}

// A graph's memory is freed on the host when the node is made, but lives again in each replay.
Sequence FreedAt(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kGraph ? 0 : allocation.freed_at;
}

// A guarded allocation has whole pages to itself, and the rest of its margins is unmapped.
constexpr uint64_t kGranule = uint64_t{2} << 20;

uint64_t MappedBefore(const Allocation& allocation) {
  return allocation.margin_before % (allocation.tier == Tier::kGuarded ? kGranule : UINT64_MAX);
}

uint64_t MappedAfter(const Allocation& allocation) {
  return allocation.margin_after % (allocation.tier == Tier::kGuarded ? kGranule : UINT64_MAX);
}

bool IsMappedWhenFreed(const Allocation& allocation) { return allocation.tier == Tier::kPacked; }

}  // namespace

void TableMirror::OnInsert(const Allocation& allocation) {
  if (stopped_ || !HasExactBounds(allocation)) return;
  const std::lock_guard lock(mutex_);
  table_.Insert({.layer = LayerOf(allocation),
                 .begin = allocation.address,
                 .end = allocation.end(),
                 .region_begin = allocation.region_begin(),
                 .region_end = allocation.region_end(),
                 .allocated_at = allocation.allocated_at,
                 .freed_at = FreedAt(allocation),
                 .mapped_before = MappedBefore(allocation),
                 .mapped_after = MappedAfter(allocation),
                 .mapped_when_freed = IsMappedWhenFreed(allocation)});
  Publish(allocation);
}

void TableMirror::OnFree(const Allocation& allocation) {
  if (stopped_ || !HasExactBounds(allocation)) return;
  const std::lock_guard lock(mutex_);
  table_.MarkFreed(LayerOf(allocation), allocation.region_begin(), FreedAt(allocation));
  Publish(allocation);
}

void TableMirror::OnErase(const Allocation& allocation) {
  if (stopped_ || !HasExactBounds(allocation)) return;
  const std::lock_guard lock(mutex_);
  table_.Erase(LayerOf(allocation), allocation.region_begin());
  if (erased_.size() == kMostErasedKept) erased_.pop_front();
  erased_.push_back(allocation);
  Publish(allocation);
}

void TableMirror::NoteMappedAfter(const Allocation& allocation, uint32_t bytes) {
  const std::lock_guard lock(mutex_);
  table_.MarkMappedAfter(allocation.region_begin(), bytes);
  Publish(allocation);
}

bool TableMirror::WasWrittenOutside(const Allocation& allocation) const {
  const std::lock_guard lock(mutex_);
  return written_outside_.contains(allocation.allocated_at) ||
         table_.WasWrittenOutside(allocation.region_begin());
}

void TableMirror::NoteWrittenOutside(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  written_outside_.insert(allocation.allocated_at);
}

void TableMirror::Publish(const Allocation& allocation) {
  bytes_.store(table_.bytes(), std::memory_order_relaxed);
  version_.store(table_.version(), std::memory_order_relaxed);
  if (allocation.kind != MemoryKind::kPoolBlock) {
    outer_version_.store(table_.version(), std::memory_order_relaxed);
  }
}

TableMirror::Changes TableMirror::ChangesSince(uint64_t version) const {
  const std::lock_guard lock(mutex_);
  return {table_.ChangesSince(version), table_.version()};
}

std::optional<Allocation> TableMirror::Recall(uint64_t begin, uint64_t end,
                                              Sequence sequence) const {
  const auto fits = [&](const Allocation& allocation) {
    return allocation.address == begin && allocation.end() == end &&
           allocation.allocated_at <= sequence;
  };
  for (const auto& present : {Shadow().Find(begin), Shadow().FindOuter(begin)}) {
    if (present && fits(*present)) return present;
  }
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(erased_.rbegin(), erased_.rend(), fits);
  return found != erased_.rend() ? std::optional(*found) : std::nullopt;
}

TableMirror& Mirror() {
  static TableMirror* const mirror = [] {
    auto* started = new TableMirror();
    Shadow().Observe(started);
    pthread_atfork(nullptr, nullptr, [] { Mirror().Stop(); });
    return started;
  }();
  return *mirror;
}

}  // namespace cudaguard
