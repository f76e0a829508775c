#include "allocator/quarantine.h"

#include <algorithm>

namespace cudaguard {
namespace {

// Only the oldest slots are reused, so that the recently freed stay freed.
constexpr size_t kReusableEntries = 16;

}  // namespace

void QuarantineQueue::Count(const Entry& entry, int sign) {
  const uint64_t change = entry.bytes * sign;
  bytes_ += change;
  if (entry.allocation.kind == MemoryKind::kDevice)
    device_bytes_[entry.allocation.device] += change;
}

std::vector<Allocation> QuarantineQueue::Push(const Allocation& freed, uint64_t bytes) {
  if (bytes > most_bytes_) return {freed};
  Count(entries_.emplace_back(Entry{freed, bytes}), 1);
  std::vector<Allocation> evicted;
  while (bytes_ > most_bytes_ || entries_.size() > most_entries_) {
    evicted.push_back(entries_.front().allocation);
    Count(entries_.front(), -1);
    entries_.pop_front();
  }
  return evicted;
}

std::optional<Allocation> QuarantineQueue::TakeSlot(int device, uint64_t bytes) {
  if (bytes_ + bytes <= most_bytes_) return std::nullopt;
  const auto last = entries_.begin() + std::min(kReusableEntries, entries_.size());
  const auto slot = std::find_if(entries_.begin(), last, [&](const Entry& entry) {
    return entry.bytes == bytes && entry.allocation.tier == Tier::kGuarded &&
           entry.allocation.device == device;
  });
  if (slot == last) return std::nullopt;
  const Allocation taken = slot->allocation;
  Count(*slot, -1);
  entries_.erase(slot);
  return taken;
}

std::vector<Allocation> QuarantineQueue::TakeIf(absl::FunctionRef<bool(const Allocation&)> wanted) {
  std::vector<Allocation> taken;
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!wanted(entry.allocation)) return false;
    taken.push_back(entry.allocation);
    Count(entry, -1);
    return true;
  });
  return taken;
}

uint64_t QuarantineQueue::DeviceBytes(int device) const {
  const auto found = device_bytes_.find(device);
  return found != device_bytes_.end() ? found->second : 0;
}

}  // namespace cudaguard
