#include "allocator/allocator.h"

#include <map>
#include <mutex>

#include "allocator/canaries.h"
#include "allocator/device_traits.h"
#include "allocator/holding_policy.h"
#include "allocator/layout.h"
#include "allocator/mappings.h"
#include "allocator/native_policy.h"
#include "allocator/packed_pool.h"
#include "allocator/quarantine.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/process.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

constexpr uint64_t kNativeRedzone = 256;
constexpr uint64_t kMostHeldEntries = 1 << 16;
constexpr uint64_t kMostUnmappedSlots = 256;
// On a small card the guard budget shrinks to this share of its memory.
constexpr uint64_t kGuardBudgetDivisor = 50;

using Clock = HoldingPolicy::Clock;

void SetSlot(Allocation& allocation, Tier tier, uint64_t begin, uint64_t address, uint64_t end) {
  allocation.tier = tier;
  allocation.address = address;
  allocation.margin_before = address - begin;
  allocation.margin_after = end - allocation.end();
}

// The driver too gives whole granules to anything above half of one.
uint64_t GuardWaste(uint64_t size, const DeviceTraits& traits) {
  return size <= traits.granule / 2 ? traits.granule - size : 0;
}

Request RequestFor(const Allocation& allocation) {
  const Options& options = GetOptions();
  return {.size = allocation.size,
          .pad = std::max(options.pad.bytes, AcceptedPadding(allocation)),
          .alignment = options.align.bytes != 0 ? options.align.bytes
                                                : TraitsOf(allocation.device).native_alignment};
}

SlotLayout LayoutFor(const Allocation& allocation, const Request& request) {
  return GuardedLayout(request, TraitsOf(allocation.device).granule, GetOptions().guard);
}

uint64_t OwnPagesOf(const Allocation& allocation) {
  return RoundUp(allocation.size, TraitsOf(allocation.device).granule);
}

uint64_t GuardBudget(CUdevice device) {
  return std::min({GetOptions().guard_budget.bytes,
                   TraitsOf(device).total_bytes / kGuardBudgetDivisor, AddressSpaceLimit() / 256});
}

// Arrays that would have come from a framework's pool, which hands out used memory at once.
bool StandsInForPool() { return GetOptions().pools == PoolMode::kSplit; }

// Programs rely on the zeroes in what the driver has just mapped.
void Zero(const Allocation& allocation) {
  std::vector<char> zeroes(allocation.size);
  const Transfer whole{allocation.address, zeroes.data(), zeroes.size()};
  Upload(allocation.context, {&whole, 1});
}

// What was in the memory that an allocation gets.
struct Past {
  bool is_used = false;
  std::optional<Allocation> tenant;  // Of a guarded slot.
};

// The driver's free waits for its context, so these are made outside the allocator's lock.
void FreeNatively(const std::vector<Allocation>& allocations) {
  for (const Allocation& allocation : allocations) {
    const OwnCallScope scope(allocation.context);
    if (allocation.kind == MemoryKind::kPinned) {
      CUDAGUARD_DRIVER(cuMemFreeHost)(reinterpret_cast<void*>(allocation.address));
    } else {
      CUDAGUARD_DRIVER(cuMemFree)(allocation.address);
    }
  }
}

class Allocator {
 public:
  CUresult Allocate(Allocation& allocation, Past& past) {
    const DeviceTraits& traits = TraitsOf(allocation.device);
    const Request request = RequestFor(allocation);
    // NVIDIA's libraries may lean on the driver's placement, and are not ours to judge.
    if (allocation.size > traits.total_bytes || allocation.of_library) {
      return PlaceNative(allocation, 0);
    }
    std::atomic<uint64_t>* why_native = WhyNative(traits);
    if (why_native == nullptr) {
      const auto place = [&] { return PlaceOwn(allocation, request, past); };
      if (place() || (Empty() && place())) return CUDA_SUCCESS;
      why_native = &MemoryPressureGap();
    }
    const CUresult result = PlaceNative(allocation, std::max(request.pad, kNativeRedzone));
    if (result == CUDA_SUCCESS) ++*why_native;
    return result;
  }

  bool NeedsMoreMemory(const Allocation& allocation) {
    if (TraitsOf(allocation.device).granule == 0 || allocation.of_library) return true;
    const uint64_t bytes = LayoutFor(allocation, RequestFor(allocation)).bytes;
    const std::lock_guard lock(mutex_);
    if (!IsWithinGuardBudget(allocation)) return false;
    return !ShouldReuse(bytes) || !held_.HasSlot(SlotRequestOf(allocation, bytes));
  }

  bool IsChurning() {
    const std::lock_guard lock(mutex_);
    return policy_.IsChurning(Clock::now());
  }

  void Retire(const Allocation& freed) {
    if (freed.tier != Tier::kGuarded) return;
    const std::lock_guard lock(mutex_);
    retired_bytes_ += Uncount(freed);
  }

  void Hold(const Allocation& freed, bool context_is_idle) {
    std::unique_lock lock(mutex_);
    const uint64_t bytes = freed.region_end() - freed.region_begin();
    if (freed.tier == Tier::kGuarded) {
      HoldSlot(freed);
    } else if (bytes > GetOptions().quarantine.bytes || freed.of_library) {
      Release(freed);
    } else {
      held_.Push(freed, bytes);
    }
    const auto now = Clock::now();
    while (policy_.IsChurning(now) && held_.bytes() > policy_.Capacity(now)) {
      const Allocation spare = held_.TakeSpare();
      if (spare.tier == Tier::kGuarded) {
        Unmap(spare);
      } else {
        Release(spare);
      }
    }
    ReleaseAll(held_.Shrink(policy_.Capacity(now), kMostHeldEntries));
    // Another context may be busy, or waiting for this very thread.
    if (!context_is_idle || !evicted_.contains(freed.context)) return;
    const std::vector<Allocation> evicted = std::move(evicted_.extract(freed.context).mapped());
    lock.unlock();
    FreeNatively(evicted);
  }

  // Only guarded slots, whose release never waits for the device.
  void Trim() {
    const std::lock_guard lock(mutex_);
    if (policy_.IsChurning(Clock::now()) || held_.bytes() <= GetOptions().quarantine.bytes) return;
    ReleaseAll(held_.TakeIf([](const Allocation& freed) { return freed.tier == Tier::kGuarded; }));
  }

  bool Empty() {
    std::unique_lock lock(mutex_);
    const std::vector<Allocation> all = held_.Shrink(0, 0);
    ReleaseAll(all);
    GapCounter(Gap::kQuarantineEmptied) += all.size();
    const bool frees_addresses = AddressSpaceLimit() != UINT64_MAX && unmapped_.bytes() != 0;
    if (frees_addresses) ReleaseAll(unmapped_.Shrink(0, 0));
    const auto evicted = std::exchange(evicted_, {});
    lock.unlock();
    for (const auto& [context, allocations] : evicted) FreeNatively(allocations);
    return !all.empty() || !evicted.empty() || frees_addresses;
  }

  uint64_t FreeBytesForProgram(CUdevice device, uint64_t free_bytes) {
    const uint64_t budget = WhyNative(TraitsOf(device)) == nullptr ? GuardBudget(device) : 0;
    const std::lock_guard lock(mutex_);
    free_bytes += held_.DeviceBytes(device);
    return free_bytes -
           std::min(free_bytes, budget - std::min(budget, devices_[device].guard_waste));
  }

  void ReleaseContext(CUcontext context, StackId stack) {
    const std::lock_guard lock(mutex_);
    evicted_.erase(context);
    std::vector<Allocation> gone =
        held_.TakeIf([&](const Allocation& freed) { return freed.context == context; });
    for (const Allocation& live : Shadow().Select([&](const Allocation& allocation) {
           return allocation.context == context && !allocation.freed();
         })) {
      AllCanaries().Forget(live);
      if (live.kind != MemoryKind::kDevice || live.tier != Tier::kGuarded) {
        gone.push_back(live);
      } else if (const std::optional<Allocation> freed = Shadow().MarkFreed(live.address, stack)) {
        Uncount(*freed);
        Unmap(*freed);
      }
    }
    for (const Allocation& allocation : gone) {
      if (allocation.tier == Tier::kNative) {
        Shadow().Erase(allocation);
      } else {
        Release(allocation);
      }
    }
  }

 private:
  struct DeviceState {
    uint64_t guard_waste = 0;
    PackedPool packed;
  };

  bool IsWithinGuardBudget(const Allocation& allocation) {
    const uint64_t waste = GuardWaste(allocation.size, TraitsOf(allocation.device));
    return waste == 0 ||
           devices_[allocation.device].guard_waste + waste <= GuardBudget(allocation.device);
  }

  // Fresh pages cost a large allocation no more than the driver's own do. They are zero, and lie
  // where no stale pointer leads.
  static bool MayRecycle(const Allocation& allocation) {
    return StandsInForPool() || GuardWaste(allocation.size, TraitsOf(allocation.device)) != 0;
  }

  bool ShouldReuse(uint64_t bytes) const {
    return policy_.ShouldReuse(held_.bytes() + retired_bytes_, bytes);
  }

  bool PlaceOwn(Allocation& allocation, const Request& request, Past& past) {
    const std::lock_guard lock(mutex_);
    const DeviceTraits& traits = TraitsOf(allocation.device);
    DeviceState& device = devices_[allocation.device];
    const uint64_t waste = GuardWaste(request.size, traits);
    if (IsWithinGuardBudget(allocation) && PlaceGuarded(allocation, request, past.tenant)) {
      past.is_used = past.tenant.has_value();
      device.guard_waste += waste;
      return true;
    }
    const auto slot = waste != 0 ? device.packed.Take(allocation.device, request) : std::nullopt;
    if (!slot) return false;
    const SlotLayout layout = PackedLayout(request);
    SetSlot(allocation, Tier::kPacked, *slot, *slot + layout.offset, *slot + layout.bytes);
    past.is_used = device.packed.has_recycled();
    ++GapCounter(Gap::kPackedAllocations);
    return true;
  }

  bool PlaceGuarded(Allocation& allocation, const Request& request,
                    std::optional<Allocation>& reused) {
    const SlotLayout layout = LayoutFor(allocation, request);
    if (MayRecycle(allocation) && ShouldReuse(layout.bytes))
      reused = held_.TakeSlot(SlotRequestOf(allocation, layout.bytes));
    const std::optional<Mapping> slot =
        reused ? GuardedMappings().Find(reused->address)
               : GuardedMappings().Create(allocation.device, layout.bytes);
    if (!slot) return false;
    if (reused) Shadow().Erase(*reused);
    policy_.SlotTaken({slot->bytes, OwnPagesOf(allocation)}, Clock::now());
    const uint64_t surplus = slot->bytes - layout.bytes;
    if (surplus != 0) ++GapCounter(Gap::kOversizedSlots);
    SetSlot(allocation, Tier::kGuarded, slot->address - slot->gap,
            slot->address + surplus + layout.offset, slot->address + slot->bytes + slot->gap);
    return true;
  }

  // In place of a framework's pool, speed comes first: a training step has too many sizes to keep
  // slots of each, and a slot that last held the same size has its canaries painted. The end of an
  // array in a larger slot is still flush against the gap.
  SlotRequest SlotRequestOf(const Allocation& allocation, uint64_t bytes) const {
    const bool like_a_pool = StandsInForPool() && GetOptions().guard == GuardSide::kEnd &&
                             policy_.IsChurning(Clock::now());
    if (!like_a_pool) return {allocation.device, bytes, bytes};
    return {allocation.device, bytes, 2 * bytes, allocation.size};
  }

  // The redzone goes after it only, as IPC needs the driver's own base address.
  CUresult PlaceNative(Allocation& allocation, uint64_t redzone) {
    CUdeviceptr address = 0;
    const auto attempt = [&] {
      return CUDAGUARD_DRIVER(cuMemAlloc)(&address, allocation.size + redzone);
    };
    CUresult result = attempt();
    if (result == CUDA_ERROR_OUT_OF_MEMORY && Empty()) result = attempt();
    if (result == CUDA_ERROR_OUT_OF_MEMORY && std::exchange(redzone, 0) != 0) result = attempt();
    SetSlot(allocation, Tier::kNative, address, address, address + allocation.size + redzone);
    return result;
  }

  // Returns the bytes of the guarded slot.
  uint64_t Uncount(const Allocation& freed) {
    devices_[freed.device].guard_waste -= GuardWaste(freed.size, TraitsOf(freed.device));
    const uint64_t bytes = GuardedMappings().Find(freed.address)->bytes;
    policy_.SlotFreed({bytes, OwnPagesOf(freed)});
    return bytes;
  }

  void Unmap(const Allocation& freed) {
    AllCanaries().Forget(freed);
    GuardedMappings().Unmap(freed.address);
    unmapped_.Push(freed, freed.region_end() - freed.region_begin());
    ReleaseAll(unmapped_.Shrink(AddressSpaceLimit() / 256, kMostUnmappedSlots));
  }

  void HoldSlot(const Allocation& freed) {
    const uint64_t bytes = GuardedMappings().Find(freed.address)->bytes;
    retired_bytes_ -= bytes;
    const auto start = Clock::now();
    if (!MayRecycle(freed)) {
      Unmap(freed);
    } else if (policy_.ShouldUnmap(bytes, start)) {
      Unmap(freed);
      policy_.Unmapped(Clock::now() - start);
    } else {
      held_.Push(freed, bytes);
      ++GapCounter(Gap::kFreedButMapped);
    }
  }

  void ReleaseAll(const std::vector<Allocation>& allocations) {
    for (const Allocation& allocation : allocations) Release(allocation);
  }

  void Release(const Allocation& allocation) {
    // First, as another thread may get the address next.
    Shadow().Erase(allocation);
    if (allocation.tier == Tier::kGuarded) {
      AllCanaries().Forget(allocation);
      GuardedMappings().Release(allocation.address);
    } else if (allocation.tier == Tier::kPacked) {
      devices_[allocation.device].packed.Give(
          {allocation.region_begin(), allocation.region_end() - allocation.region_begin()});
    } else {
      evicted_[allocation.context].push_back(allocation);
    }
  }

  Mutex mutex_{LockRank::kAllocator};
  std::map<CUdevice, DeviceState> devices_;
  uint64_t retired_bytes_ = 0;  // Of guarded slots that the quarantine has yet to get.
  QuarantineQueue held_;
  QuarantineQueue unmapped_;
  std::map<CUcontext, std::vector<Allocation>> evicted_;  // For FreeNatively.
  HoldingPolicy policy_{GetOptions().quarantine.bytes};
};

}  // namespace

CUresult AllocateDevice(Allocation& allocation) {
  Past past;
  const CUresult result = Immortal<Allocator>().Allocate(allocation, past);
  if (result != CUDA_SUCCESS) return result;
  // First, or another thread's check could take the last tenant's canaries for this one's.
  const bool inherited = past.tenant && AllCanaries().HandOver(*past.tenant, allocation);
  if (past.is_used && !StandsInForPool()) Zero(allocation);
  Shadow().Insert(allocation);
  if (!inherited) AllCanaries().Watch(allocation);
  return result;
}

bool NeedsMoreMemory(const Allocation& allocation) {
  return Immortal<Allocator>().NeedsMoreMemory(allocation);
}

bool IsChurning() { return Immortal<Allocator>().IsChurning(); }

void Retire(const Allocation& freed) { Immortal<Allocator>().Retire(freed); }

void Quarantine(const Allocation& freed, bool context_is_idle) {
  // A guarded slot keeps its canaries while it stays mapped.
  if (freed.tier != Tier::kGuarded) AllCanaries().Forget(freed);
  Immortal<Allocator>().Hold(freed, context_is_idle);
}

void TrimQuarantine() { Immortal<Allocator>().Trim(); }

bool EmptyQuarantine() { return Immortal<Allocator>().Empty(); }

uint64_t FreeBytesForProgram(CUdevice device, uint64_t free_bytes) {
  return Immortal<Allocator>().FreeBytesForProgram(device, free_bytes);
}

void ReleaseMemoryOf(CUcontext context) {
  Immortal<Allocator>().ReleaseContext(context, CaptureStack());
}

void MakeReadablePast(uint64_t address, uint64_t bytes) {
  const std::optional<Allocation> allocation = Shadow().FindOuter(address);
  if (allocation && allocation->tier != Tier::kNative && !allocation->freed()) {
    GuardedMappings().ExtendTo(allocation->address, allocation->end() + bytes);
  }
}

}  // namespace cudaguard
