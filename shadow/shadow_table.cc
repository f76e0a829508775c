#include "shadow/shadow_table.h"

#include <algorithm>
#include <shared_mutex>

#include "base/immortal.h"
#include "base/per_thread.h"

namespace cudaguard {
namespace {

template <typename Map>
auto FindIn(Map& layer, uint64_t address) {
  auto next = layer.upper_bound(address);
  if (next == layer.begin()) return layer.end();
  --next;
  return address < next->second->region_end() ? next : layer.end();
}

}  // namespace

ShadowTable::Layer& ShadowTable::LayerOf(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kPoolBlock ? blocks_ : allocations_;
}

void ShadowTable::EraseOverlapping(Layer& layer, uint64_t begin, uint64_t end) {
  auto entry = FindIn(layer, begin);
  if (entry == layer.end()) entry = layer.lower_bound(begin);
  while (entry != layer.end() && entry->first < end) {
    const Allocation& old = *entry->second;
    if (&layer == &allocations_) EraseOverlapping(blocks_, old.address, old.end());
    if (observer_ != nullptr) observer_->OnErase(old);
    entry = layer.erase(entry);
    ++version_;
  }
}

void ShadowTable::Insert(const Allocation& allocation) {
  if (allocation.region_begin() == allocation.region_end()) return;
  const std::lock_guard lock(mutex_);
  EraseOverlapping(LayerOf(allocation), allocation.region_begin(), allocation.region_end());
  Add(allocation);
}

void ShadowTable::Add(const Allocation& allocation) {
  LayerOf(allocation).emplace(allocation.region_begin(), std::make_unique<Allocation>(allocation));
  if (allocation.kind == MemoryKind::kPoolBlock) has_blocks_ = true;
  lowest_ = std::min(lowest_.load(), allocation.region_begin());
  highest_ = std::max(highest_.load(), allocation.region_end());
  ++version_;
  Announce(allocation);
}

void ShadowTable::Announce(const Allocation& allocation) {
  if (observer_ == nullptr) return;
  observer_->OnInsert(allocation);
  if (allocation.freed()) observer_->OnFree(allocation);
}

std::optional<Allocation> ShadowTable::MarkFreedIn(Layer& layer, uint64_t address, StackId stack) {
  const std::lock_guard lock(mutex_);
  const auto entry = FindIn(layer, address);
  if (entry == layer.end()) return std::nullopt;
  Allocation& allocation = *entry->second;
  if (allocation.address != address || allocation.freed()) return std::nullopt;
  if (&layer == &allocations_) EraseOverlapping(blocks_, address, allocation.end());
  allocation.freed_at = NextSequence();
  allocation.free_stack = stack;
  ++version_;
  if (observer_ != nullptr) observer_->OnFree(allocation);
  return allocation;
}

std::optional<Allocation> ShadowTable::MarkFreed(uint64_t address, StackId stack) {
  return MarkFreedIn(allocations_, address, stack);
}

std::optional<Allocation> ShadowTable::MarkBlockFreed(uint64_t address, StackId stack) {
  return MarkFreedIn(blocks_, address, stack);
}

void ShadowTable::Erase(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  Layer& layer = LayerOf(allocation);
  const auto entry = layer.find(allocation.region_begin());
  if (entry == layer.end() || entry->second->allocated_at != allocation.allocated_at) return;
  EraseOverlapping(layer, entry->first, entry->second->region_end());
}

std::optional<Allocation> ShadowTable::Find(uint64_t address) const {
  const std::shared_lock lock(mutex_);
  for (const Layer* layer : {&blocks_, &allocations_}) {
    if (const auto entry = FindIn(*layer, address); entry != layer->end()) return *entry->second;
  }
  return std::nullopt;
}

std::optional<Allocation> ShadowTable::FindOuter(uint64_t address) const {
  const std::shared_lock lock(mutex_);
  const auto entry = FindIn(allocations_, address);
  if (entry == allocations_.end()) return std::nullopt;
  return *entry->second;
}

Place ShadowTable::PlaceOf(uint64_t address) const {
  const auto outer = FindIn(allocations_, address);
  if (outer == allocations_.end()) return {};
  const auto block = FindIn(blocks_, address);
  const Allocation& allocation = *outer->second;
  const Allocation& inner = block != blocks_.end() ? *block->second : allocation;
  return {.begin = inner.address,
          .end = inner.end(),
          .allocation = allocation.allocated_at,
          .identity = inner.allocated_at,
          .unwritten = inner.unwritten,
          .kind = allocation.kind,
          .in_block = block != blocks_.end(),
          .freed = inner.freed(),
          .of_library = allocation.of_library,
          .stays_with_graphs = inner.stays_with_graphs};
}

void ShadowTable::NoteWritten(uint64_t begin, uint64_t end) {
  const std::lock_guard lock(mutex_);
  for (Layer* layer : {&allocations_, &blocks_}) {
    auto entry = FindIn(*layer, begin);
    if (entry == layer->end()) entry = layer->lower_bound(begin);
    for (; entry != layer->end() && entry->first < end; ++entry) {
      Allocation& allocation = *entry->second;
      allocation.unwritten = allocation.unwritten.Without(
          begin - std::min(begin, allocation.address), end - std::min(end, allocation.address));
    }
  }
  ++version_;
}

void ShadowTable::SetUnwritten(const Place& place, Unwritten unwritten) {
  const std::lock_guard lock(mutex_);
  Layer& layer = place.in_block ? blocks_ : allocations_;
  const auto entry = FindIn(layer, place.begin);
  if (entry == layer.end() || entry->second->allocated_at != place.identity) return;
  // Another thread may have narrowed it meanwhile, or given it a bitmap of its own.
  Unwritten& present = entry->second->unwritten;
  if (present.bitmap != place.unwritten.bitmap) unwritten = {};
  unwritten.begin = std::max(unwritten.begin, present.begin);
  unwritten.end = std::min(unwritten.end, present.end);
  present = unwritten;
  ++version_;
}

void ShadowTable::NoteExported(uint64_t address) {
  CountAllAsWritten();
  const std::lock_guard lock(mutex_);
  if (const auto entry = FindIn(allocations_, address); entry != allocations_.end())
    entry->second->is_exported = true;
}

void ShadowTable::Locate(std::span<Use> uses) const {
  auto& known = PerThread<VersionedCache<uint64_t, Place>>();
  // Under a framework the table changes between any two launches, and answers are not worth
  // keeping.
  const bool is_steady = known.Advance(version());
  std::shared_lock lock(mutex_, std::defer_lock);
  for (Use& use : uses) {
    if (const Place* place = known.Find(use.address)) {
      use.place = *place;
      continue;
    }
    if (!lock) lock.lock();
    use.place = PlaceOf(use.address);
    if (is_steady) known.Put(use.address, use.place);
  }
}

std::vector<Allocation> ShadowTable::Select(
    absl::FunctionRef<bool(const Allocation&)> wanted) const {
  const std::shared_lock lock(mutex_);
  std::vector<Allocation> selected;
  for (const auto& [begin, allocation] : allocations_) {
    if (wanted(*allocation)) selected.push_back(*allocation);
  }
  return selected;
}

std::vector<Allocation> ShadowTable::Overlapping(uint64_t begin, uint64_t end) const {
  const std::shared_lock lock(mutex_);
  auto entry = FindIn(allocations_, begin);
  if (entry == allocations_.end()) entry = allocations_.lower_bound(begin);
  std::vector<Allocation> found;
  for (; entry != allocations_.end() && entry->first < end; ++entry)
    found.push_back(*entry->second);
  return found;
}

void ShadowTable::Reshape(uint64_t begin, uint64_t end, std::span<const Allocation> pieces) {
  const std::lock_guard lock(mutex_);
  std::vector<Allocation> kept;
  for (const Allocation& piece : pieces) {
    for (auto block = blocks_.lower_bound(piece.address);
         block != blocks_.end() && block->second->end() <= piece.end(); ++block) {
      kept.push_back(*block->second);
    }
  }
  EraseOverlapping(allocations_, begin, end);
  for (const Allocation& piece : pieces) Add(piece);
  for (const Allocation& block : kept) Add(block);
}

void ShadowTable::Observe(ShadowObserver* observer) {
  const std::lock_guard lock(mutex_);
  observer_ = observer;
  for (const Layer* layer : {&allocations_, &blocks_}) {
    for (const auto& [begin, allocation] : *layer) Announce(*allocation);
  }
}

ShadowTable& Shadow() { return Immortal<ShadowTable>(); }

}  // namespace cudaguard
