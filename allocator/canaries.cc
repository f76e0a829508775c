#include "allocator/canaries.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "allocator/mappings.h"
#include "base/coverage.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

constexpr uint64_t kMostCanaryBytes = 4096;
constexpr size_t kAllocationsPerBatch = 4096;
constexpr uint64_t kLargestPitch = 1 << 20;

// Neighbours differ, so copying one's slack into another's shows. As floating point the bytes are
// tiny and finite, which is harmless to a library that over-reads and multiplies by zero.
uint8_t PatternFor(uint64_t serial) { return 0x11 + serial % 23; }

// The canaries of some allocations of one context, and a host copy of them.
class Batch {
 public:
  explicit Batch(std::span<const Allocation> allocations) : context_(allocations.front().context) {
    for (const bool before : {true, false}) {
      for (const Allocation& allocation : allocations) AddZone(allocation, before);
    }
    host_ = std::make_unique_for_overwrite<uint8_t[]>(bytes_);
  }

  CUresult Paint() {
    for (const Zone& zone : zones_) std::fill_n(&host_[zone.host_offset], zone.bytes, zone.pattern);
    return Upload(context_, Transfers());
  }

  CUresult Read(std::vector<CanaryDamage>& damages) {
    const CUresult result = Download(context_, Transfers());
    if (result != CUDA_SUCCESS) return result;
    for (const Zone& zone : zones_) {
      const std::span bytes(&host_[zone.host_offset], zone.bytes);
      const bool all_alike = std::memcmp(bytes.data(), bytes.data() + 1, zone.bytes - 1) == 0;
      if (all_alike && bytes[0] == zone.pattern) continue;
      const auto changed = [&](uint8_t byte) { return byte != zone.pattern; };
      const uint64_t first = std::ranges::find_if(bytes, changed) - bytes.begin();
      const uint64_t end = bytes.rend() - std::find_if(bytes.rbegin(), bytes.rend(), changed);
      const bool before = zone.address < zone.allocation->address;
      damages.push_back({*zone.allocation, zone.address + first, end - first,
                         before ? first == 0 : end == zone.bytes});
    }
    return result;
  }

 private:
  struct Zone {
    const Allocation* allocation;
    uint64_t address, bytes, host_offset;
    uint8_t pattern;
  };

  void AddZone(const Allocation& allocation, bool before) {
    uint64_t room = before ? allocation.margin_before : allocation.margin_after;
    uint64_t serial = allocation.allocated_at;
    if (allocation.tier == Tier::kGuarded) {
      const Mapping slot = *GuardedMappings().Find(allocation.address);
      room -= slot.gap;
      serial = slot.serial;  // Its next tenant may inherit the canaries.
    }
    // The user accepts overruns into the padding that a rule asks for.
    const uint64_t accepted = before ? 0 : std::min(room, AcceptedPadding(allocation));
    const uint64_t bytes = std::min(room - accepted, kMostCanaryBytes);
    if (bytes == 0) return;
    zones_.push_back({&allocation,
                      before ? allocation.address - bytes : allocation.end() + accepted, bytes,
                      bytes_, PatternFor(serial)});
    bytes_ += bytes;
  }

  // Evenly spaced zones in shared pages go as one copy.
  std::vector<Transfer> Transfers() {
    std::vector<Transfer> transfers;
    const Zone* previous = nullptr;
    for (const Zone& zone : zones_) {
      const bool alike = previous != nullptr && previous->bytes == zone.bytes &&
                         zone.allocation->tier == Tier::kPacked;
      const uint64_t pitch = alike ? zone.address - previous->address : UINT64_MAX;
      if (pitch <= kLargestPitch &&
          (transfers.back().rows == 1 || transfers.back().pitch == pitch)) {
        transfers.back().pitch = pitch;
        ++transfers.back().rows;
      } else {
        transfers.push_back({zone.address, &host_[zone.host_offset], zone.bytes});
      }
      previous = &zone;
    }
    return transfers;
  }

  CUcontext context_;
  std::vector<Zone> zones_;
  uint64_t bytes_ = 0;
  std::unique_ptr<uint8_t[]> host_;
};

template <typename Visit>
void ForEachBatch(std::span<const Allocation> rest, Visit visit) {
  while (!rest.empty()) {
    size_t count = 1;
    while (count < std::min(rest.size(), kAllocationsPerBatch) &&
           rest[count].context == rest[0].context)
      ++count;
    visit(rest.first(count));
    rest = rest.subspan(count);
  }
}

}  // namespace

void Canaries::Watch(const Allocation& allocation) {
  if (allocation.margin_before == 0 && allocation.margin_after == 0) return;
  const std::lock_guard lock(mutex_);
  unpainted_.insert(allocation.address);
  any_unpainted_ = true;
}

bool Canaries::HandOver(const Allocation& from, const Allocation& to) {
  if (from.address == to.address && from.size == to.size &&
      AcceptedPadding(from) == AcceptedPadding(to)) {
    const std::lock_guard lock(mutex_);
    if (const auto painted = clean_at_.find(to.address); painted != clean_at_.end()) {
      painted->second = last_sequence;
      return true;
    }
  }
  Forget(from);
  return false;
}

void Canaries::Forget(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  unpainted_.erase(allocation.address);
  clean_at_.erase(allocation.address);
}

void Canaries::PaintNew() {
  if (!any_unpainted_) return;
  const std::lock_guard lock(mutex_);
  while (!unpainted_.empty()) {
    std::vector<Allocation> fresh;
    while (!unpainted_.empty() && fresh.size() < kAllocationsPerBatch) {
      if (const auto found = Shadow().FindOuter(*unpainted_.begin())) fresh.push_back(*found);
      unpainted_.erase(unpainted_.begin());
    }
    ForEachBatch(fresh, [&](std::span<const Allocation> batch) {
      if (Batch(batch).Paint() != CUDA_SUCCESS) {
        GapCounter(Gap::kCanariesUnreadable) += batch.size();
        return;
      }
      for (const Allocation& allocation : batch) clean_at_[allocation.address] = last_sequence;
    });
  }
  any_unpainted_ = false;
}

std::vector<CanaryDamage> Canaries::Check(std::span<const Allocation> allocations, Sequence suspect,
                                          Sequence finished) {
  const std::lock_guard lock(mutex_);
  std::vector<Allocation> due;
  for (const Allocation& allocation : allocations) {
    const auto entry = clean_at_.find(allocation.address);
    if (entry == clean_at_.end() || entry->second >= suspect) continue;
    // The caller's copy may be of an earlier tenant of the address.
    const auto current = Shadow().FindOuter(allocation.address);
    if (current && current->allocated_at == allocation.allocated_at) due.push_back(allocation);
  }
  std::vector<CanaryDamage> damages;
  ForEachBatch(due, [&](std::span<const Allocation> batch) {
    const size_t known = damages.size();
    if (Batch(batch).Read(damages) != CUDA_SUCCESS) {
      GapCounter(Gap::kCanariesUnreadable) += batch.size();
      return;
    }
    for (CanaryDamage& damage : std::span(damages).subspan(known)) {
      damage.clean_at = clean_at_[damage.allocation.address];
      Batch({&damage.allocation, 1}).Paint();
    }
    for (const Allocation& allocation : batch) {
      Sequence& clean_at = clean_at_[allocation.address];
      clean_at = std::max(clean_at, finished);
    }
  });
  return damages;
}

Canaries& AllCanaries() { return Immortal<Canaries>(); }

}  // namespace cudaguard
