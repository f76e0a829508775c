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
#include "base/immortal.h"
#include "base/mutex.h"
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

class Allocator {
 public:
  // `last_tenant` is set if it reuses a slot.
  CUresult Allocate(Allocation& allocation, std::optional<Allocation>& last_tenant) {
    const DeviceTraits& traits = TraitsOf(allocation.device);
    const Request request = RequestFor(allocation);
    // NVIDIA's libraries may lean on the driver's placement, and are not ours to judge.
    if (allocation.size > traits.total_bytes || allocation.of_library) {
      const std::lock_guard lock(mutex_);
      return PlaceNative(allocation, 0);
    }
    std::atomic<uint64_t>* why_native = WhyNative(traits);
    const std::lock_guard lock(mutex_);
    if (why_native == nullptr) {
      const auto place = [&] { return PlaceOwn(allocation, request, last_tenant); };
      if (place() || (Empty() && place())) {
        return CUDA_SUCCESS;
      }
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

  void Hold(const Allocation& freed) {
    const std::lock_guard lock(mutex_);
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
  }

  // Only guarded slots, whose release never waits for the device.
  void Trim() {
    const std::lock_guard lock(mutex_);
    if (policy_.IsChurning(Clock::now()) || held_.bytes() <= GetOptions().quarantine.bytes) return;
    ReleaseAll(held_.TakeIf([](const Allocation& freed) { return freed.tier == Tier::kGuarded; }));
  }

  bool LockAndEmpty() {
    const std::lock_guard lock(mutex_);
    return Empty();
  }

  uint64_t HeldBytes(CUdevice device) {
    const std::lock_guard lock(mutex_);
    return held_.DeviceBytes(device);
  }

  void ReleaseContext(CUcontext context, StackId stack) {
    const std::lock_guard lock(mutex_);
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
    const DeviceTraits& traits = TraitsOf(allocation.device);
    const uint64_t waste = GuardWaste(allocation.size, traits);
    const uint64_t budget =
        std::min(GetOptions().guard_budget.bytes, traits.total_bytes / kGuardBudgetDivisor);
    return waste == 0 || devices_[allocation.device].guard_waste + waste <= budget;
  }

  bool ShouldReuse(uint64_t bytes) const {
    return policy_.ShouldReuse(held_.bytes() + retired_bytes_, bytes);
  }

  bool PlaceOwn(Allocation& allocation, const Request& request,
                std::optional<Allocation>& last_tenant) {
    const DeviceTraits& traits = TraitsOf(allocation.device);
    DeviceState& device = devices_[allocation.device];
    const uint64_t waste = GuardWaste(request.size, traits);
    if (IsWithinGuardBudget(allocation) && PlaceGuarded(allocation, request, last_tenant)) {
      device.guard_waste += waste;
      return true;
    }
    const auto slot = waste != 0 ? device.packed.Take(allocation.device, request) : std::nullopt;
    if (!slot) return false;
    const SlotLayout layout = PackedLayout(request);
    SetSlot(allocation, Tier::kPacked, *slot, *slot + layout.offset, *slot + layout.bytes);
    ++GapCounter(Gap::kPackedAllocations);
    return true;
  }

  bool PlaceGuarded(Allocation& allocation, const Request& request,
                    std::optional<Allocation>& reused) {
    const SlotLayout layout = LayoutFor(allocation, request);
    if (ShouldReuse(layout.bytes)) reused = held_.TakeSlot(SlotRequestOf(allocation, layout.bytes));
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
    const bool like_a_pool = GetOptions().pools == PoolMode::kSplit &&
                             GetOptions().guard == GuardSide::kEnd &&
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
    unmapped_.Push(freed, 0);
    ReleaseAll(unmapped_.Shrink(0, kMostUnmappedSlots));
  }

  void HoldSlot(const Allocation& freed) {
    const uint64_t bytes = GuardedMappings().Find(freed.address)->bytes;
    retired_bytes_ -= bytes;
    const auto start = Clock::now();
    if (policy_.ShouldUnmap(bytes, start)) {
      Unmap(freed);
      policy_.Unmapped(Clock::now() - start);
    } else {
      held_.Push(freed, bytes);
      ++GapCounter(Gap::kFreedButMapped);
    }
  }

  bool Empty() {
    const std::vector<Allocation> all = held_.Shrink(0, 0);
    ReleaseAll(all);
    GapCounter(Gap::kQuarantineEmptied) += all.size();
    return !all.empty();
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
      const OwnCallScope scope(allocation.context);
      if (allocation.kind == MemoryKind::kPinned) {
        CUDAGUARD_DRIVER(cuMemFreeHost)(reinterpret_cast<void*>(allocation.address));
      } else {
        CUDAGUARD_DRIVER(cuMemFree)(allocation.address);
      }
    }
  }

  Mutex mutex_{LockRank::kAllocator};
  std::map<CUdevice, DeviceState> devices_;
  uint64_t retired_bytes_ = 0;  // Of guarded slots that the quarantine has yet to get.
  QuarantineQueue held_;
  QuarantineQueue unmapped_;
  HoldingPolicy policy_{GetOptions().quarantine.bytes};
};

}  // namespace

CUresult AllocateDevice(Allocation& allocation) {
  std::optional<Allocation> last_tenant;
  const CUresult result = Immortal<Allocator>().Allocate(allocation, last_tenant);
  if (result != CUDA_SUCCESS) return result;
  // First, or another thread's check could take the last tenant's canaries for this one's.
  const bool inherited = last_tenant && AllCanaries().HandOver(*last_tenant, allocation);
  Shadow().Insert(allocation);
  if (!inherited) AllCanaries().Watch(allocation);
  return result;
}

bool NeedsMoreMemory(const Allocation& allocation) {
  return Immortal<Allocator>().NeedsMoreMemory(allocation);
}

bool IsChurning() { return Immortal<Allocator>().IsChurning(); }

void Retire(const Allocation& freed) { Immortal<Allocator>().Retire(freed); }

void Quarantine(const Allocation& freed) {
  // A guarded slot keeps its canaries while it stays mapped.
  if (freed.tier != Tier::kGuarded) AllCanaries().Forget(freed);
  Immortal<Allocator>().Hold(freed);
}

void TrimQuarantine() { Immortal<Allocator>().Trim(); }

bool EmptyQuarantine() { return Immortal<Allocator>().LockAndEmpty(); }

uint64_t QuarantinedBytes(CUdevice device) { return Immortal<Allocator>().HeldBytes(device); }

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
