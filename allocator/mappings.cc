#include "allocator/mappings.h"

#include "allocator/device_traits.h"
#include "base/align.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/process.h"

namespace cudaguard {
namespace {

// Any 32-bit index into 4-byte elements lands in a wide gap. The wide ones take a quarter of the
// address space; later mappings get narrow ones.
constexpr uint64_t kWideGap = uint64_t{16} << 30;
constexpr uint64_t kNarrowGap = uint64_t{64} << 20;
constexpr uint64_t kMostWideEntries = 1024;

CUmemAccessDesc AccessFor(CUdevice device, bool allowed) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device},
          allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE};
}

std::optional<CUmemGenericAllocationHandle> CreatePages(CUdevice device, uint64_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  const CUresult result =
      CUDAGUARD_DRIVER(cuMemCreate)(&handle, bytes, &TraitsOf(device).properties, 0);
  return result == CUDA_SUCCESS ? std::optional(handle) : std::nullopt;
}

}  // namespace

uint64_t Mappings::Entry::MappedEnd() const {
  uint64_t end = mapping.address;
  for (const Pages& part : pages) end += part.bytes;
  return end;
}

std::optional<Mapping> Mappings::Create(CUdevice device, uint64_t bytes) {
  const auto handle = CreatePages(device, bytes);
  return handle ? Place(device, {*handle, bytes}) : std::nullopt;
}

std::optional<Mapping> Mappings::Import(CUdevice device, int descriptor, uint64_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  const CUresult result = CUDAGUARD_DRIVER(cuMemImportFromShareableHandle)(
      &handle, reinterpret_cast<void*>(static_cast<intptr_t>(descriptor)),
      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  return result == CUDA_SUCCESS ? Place(device, {handle, bytes}) : std::nullopt;
}

std::optional<Mapping> Mappings::Place(CUdevice device, Pages pages) {
  const std::lock_guard lock(mutex_);
  // Gaps count towards `ulimit -v`, which the program may need in full.
  const bool is_limited = AddressSpaceLimit() != UINT64_MAX;
  for (const uint64_t gap : {kWideGap, is_limited ? TraitsOf(device).granule : kNarrowGap}) {
    if (gap == kWideGap && (is_limited || wide_entries_ >= kMostWideEntries)) continue;
    CUdeviceptr range = 0;
    const uint64_t reserved = pages.bytes + 2 * gap;
    if (CUDAGUARD_DRIVER(cuMemAddressReserve)(&range, reserved, 0, 0, 0) != CUDA_SUCCESS) continue;
    Entry entry{.mapping = {range + gap, pages.bytes, gap, device, ++last_serial_}};
    if (!Append(entry, pages)) {
      CUDAGUARD_DRIVER(cuMemAddressFree)(range, reserved);
      break;
    }
    if (gap == kWideGap) ++wide_entries_;
    entries_.emplace(entry.mapping.address + pages.bytes, entry);
    return entry.mapping;
  }
  CUDAGUARD_DRIVER(cuMemRelease)(pages.handle);
  return std::nullopt;
}

bool Mappings::Append(Entry& entry, Pages pages) {
  const uint64_t address = entry.MappedEnd();
  if (CUDAGUARD_DRIVER(cuMemMap)(address, pages.bytes, 0, pages.handle, 0) != CUDA_SUCCESS) {
    return false;
  }
  std::vector<CUmemAccessDesc> access{AccessFor(entry.mapping.device, true)};
  for (const auto& [devices, count] : peers_) {
    if (devices.first == entry.mapping.device) access.push_back(AccessFor(devices.second, true));
  }
  if (CUDAGUARD_DRIVER(cuMemSetAccess)(address, pages.bytes, access.data(), access.size()) !=
      CUDA_SUCCESS) {
    CUDAGUARD_DRIVER(cuMemUnmap)(address, pages.bytes);
    return false;
  }
  entry.pages.push_back(pages);
  return true;
}

Mappings::Entry* Mappings::EntryAt(uint64_t address) {
  const auto entry = entries_.upper_bound(address);
  const bool inside = entry != entries_.end() && entry->second.mapping.address <= address;
  return inside ? &entry->second : nullptr;
}

std::optional<Mapping> Mappings::Find(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = EntryAt(address);
  return entry != nullptr ? std::optional(entry->mapping) : std::nullopt;
}

int Mappings::Export(uint64_t address) {
  const std::lock_guard lock(mutex_);
  int descriptor = -1;
  if (const Entry* entry = EntryAt(address); entry != nullptr && !entry->pages.empty()) {
    CUDAGUARD_DRIVER(cuMemExportToShareableHandle)
    (&descriptor, entry->pages.front().handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  }
  return descriptor;
}

void Mappings::DropPages(Entry& entry) {
  uint64_t address = entry.mapping.address;
  for (const Pages& part : entry.pages) {
    CUDAGUARD_DRIVER(cuMemUnmap)(address, part.bytes);
    CUDAGUARD_DRIVER(cuMemRelease)(part.handle);
    address += part.bytes;
  }
  entry.pages.clear();
}

void Mappings::Unmap(uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (Entry* entry = EntryAt(address)) DropPages(*entry);
}

void Mappings::Release(uint64_t address) {
  const std::lock_guard lock(mutex_);
  Entry* entry = EntryAt(address);
  if (entry == nullptr) return;
  DropPages(*entry);
  const Mapping mapping = entry->mapping;
  CUDAGUARD_DRIVER(cuMemAddressFree)
  (mapping.address - mapping.gap, mapping.bytes + 2 * mapping.gap);
  if (mapping.gap == kWideGap) --wide_entries_;
  entries_.erase(mapping.address + mapping.bytes);
}

bool Mappings::ExtendTo(uint64_t address, uint64_t end) {
  const std::lock_guard lock(mutex_);
  Entry* entry = EntryAt(address);
  if (entry == nullptr || entry->pages.empty()) return false;
  const Mapping& mapping = entry->mapping;
  const uint64_t possible = std::min(end, mapping.address + mapping.bytes + mapping.gap);
  if (possible > entry->MappedEnd()) {
    const uint64_t bytes = RoundUp(possible - entry->MappedEnd(), TraitsOf(mapping.device).granule);
    const auto handle = CreatePages(mapping.device, bytes);
    if (handle && !Append(*entry, {*handle, bytes})) CUDAGUARD_DRIVER(cuMemRelease)(*handle);
  }
  return end <= entry->MappedEnd();
}

void Mappings::SetPeerAccess(CUdevice owner, CUdevice peer, bool enabled) {
  if (owner == peer) return;
  const std::lock_guard lock(mutex_);
  const int count = peers_[{owner, peer}] += enabled ? 1 : -1;
  if (count <= 0) peers_.erase({owner, peer});
  if (count != (enabled ? 1 : 0)) return;
  const CUmemAccessDesc access = AccessFor(peer, enabled);
  for (const auto& [end, entry] : entries_) {
    if (entry.mapping.device != owner || entry.pages.empty()) continue;
    const uint64_t address = entry.mapping.address;
    CUDAGUARD_DRIVER(cuMemSetAccess)(address, entry.MappedEnd() - address, &access, 1);
  }
}

Mappings& GuardedMappings() { return Immortal<Mappings>(); }

}  // namespace cudaguard
