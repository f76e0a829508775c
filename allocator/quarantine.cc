#include "allocator/quarantine.h"

namespace cudaguard {

void QuarantineQueue::Push(const Allocation& freed, uint64_t bytes) {
  entries_.emplace(++last_ticket_, Entry{freed, bytes});
  if (freed.tier == Tier::kGuarded) {
    slots_.emplace(bytes, freed.device, last_ticket_);
    by_size_.emplace(freed.size, freed.device, last_ticket_);
  }
  if (freed.kind == MemoryKind::kDevice) device_bytes_[freed.device] += bytes;
  bytes_ += bytes;
}

Allocation QuarantineQueue::Take(uint64_t ticket) {
  const auto [allocation, bytes] = entries_.extract(ticket).mapped();
  slots_.erase({bytes, allocation.device, ticket});
  by_size_.erase({allocation.size, allocation.device, ticket});
  if (allocation.kind == MemoryKind::kDevice) device_bytes_[allocation.device] -= bytes;
  bytes_ -= bytes;
  return allocation;
}

std::vector<Allocation> QuarantineQueue::Shrink(uint64_t most_bytes, uint64_t most_entries) {
  std::vector<Allocation> taken;
  while (bytes_ > most_bytes || entries_.size() > most_entries)
    taken.push_back(Take(entries_.begin()->first));
  return taken;
}

std::optional<uint64_t> QuarantineQueue::FindSlot(const SlotRequest& request) const {
  const auto alike = by_size_.lower_bound({request.preferred_size, request.device, 0});
  if (alike != by_size_.lower_bound({request.preferred_size, request.device + 1, 0})) {
    const uint64_t ticket = std::get<2>(*alike), bytes = entries_.at(ticket).bytes;
    if (bytes >= request.least_bytes && bytes <= request.most_bytes) return ticket;
  }
  for (auto slot = slots_.lower_bound({request.least_bytes, request.device, 0});
       slot != slots_.end();) {
    const auto [bytes, device, ticket] = *slot;
    if (bytes > request.most_bytes) break;
    if (device == request.device) return ticket;
    slot = slots_.lower_bound({device < request.device ? bytes : bytes + 1, request.device, 0});
  }
  return std::nullopt;
}

std::optional<Allocation> QuarantineQueue::TakeSlot(const SlotRequest& request) {
  const std::optional<uint64_t> ticket = FindSlot(request);
  return ticket ? std::optional(Take(*ticket)) : std::nullopt;
}

Allocation QuarantineQueue::TakeSpare() {
  constexpr uint64_t kFreesUntilUnused = 8192;
  const auto& [oldest, entry] = *entries_.begin();
  const bool reusable =
      entry.allocation.tier == Tier::kGuarded && last_ticket_ - oldest < kFreesUntilUnused;
  return Take(reusable ? std::get<2>(*slots_.rbegin()) : oldest);
}

std::vector<Allocation> QuarantineQueue::TakeIf(absl::FunctionRef<bool(const Allocation&)> wanted) {
  std::vector<uint64_t> tickets;
  for (const auto& [ticket, entry] : entries_) {
    if (wanted(entry.allocation)) tickets.push_back(ticket);
  }
  std::vector<Allocation> taken;
  taken.reserve(tickets.size());
  for (const uint64_t ticket : tickets) taken.push_back(Take(ticket));
  return taken;
}

uint64_t QuarantineQueue::DeviceBytes(int device) const {
  const auto found = device_bytes_.find(device);
  return found != device_bytes_.end() ? found->second : 0;
}

}  // namespace cudaguard
