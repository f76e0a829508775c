// Device pages mapped between two unmapped gaps. Owns the pages and the address ranges.
// Thread-safe. It never waits for the device: callers make sure nothing still uses a mapping.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/mutex.h"

namespace cudaguard {

struct Mapping {
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t gap = 0;  // On each side.
  CUdevice device = 0;
  uint32_t serial = 0;  // In the order of creation.
};

class Mappings {
 public:
  // `bytes` is a multiple of the device's granule. Nullopt if memory or addresses ran out.
  std::optional<Mapping> Create(CUdevice device, uint64_t bytes);
  // Maps another process's pages for `device`.
  std::optional<Mapping> Import(CUdevice device, int descriptor, uint64_t bytes);
  // A new descriptor for the pages at `address`, or -1.
  int Export(uint64_t address);

  // These take any address inside the mapping.
  std::optional<Mapping> Find(uint64_t address);
  // Gives back the pages but keeps the addresses, so that a late access faults.
  void Unmap(uint64_t address);
  void Release(uint64_t address);
  // Makes sure that there are pages up to `end`, in the gap if need be. Returns whether there are.
  bool ExtendTo(uint64_t address, uint64_t end);

  // Lets `peer` reach present and future mappings of `owner`, or stops that. Calls are counted.
  void SetPeerAccess(CUdevice owner, CUdevice peer, bool enabled);

 private:
  struct Pages {
    CUmemGenericAllocationHandle handle;
    uint64_t bytes;
  };
  struct Entry {
    Mapping mapping;
    std::vector<Pages> pages;  // Back to back from the mapping's address.

    uint64_t MappedEnd() const;
  };

  std::optional<Mapping> Place(CUdevice device, Pages pages);
  bool Append(Entry& entry, Pages pages);
  Entry* EntryAt(uint64_t address);
  static void DropPages(Entry& entry);

  Mutex mutex_{LockRank::kMappings};
  absl::btree_map<uint64_t, Entry> entries_;  // By the mapping's end.
  uint64_t wide_entries_ = 0;
  uint32_t last_serial_ = 0;
  std::map<std::pair<CUdevice, CUdevice>, int> peers_;  // By owner and peer.
};

Mappings& GuardedMappings();

}  // namespace cudaguard
