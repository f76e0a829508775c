#include "allocator/ipc.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <vector>

#include "allocator/descriptor_broker.h"
#include "allocator/mappings.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

constexpr uint64_t kMagic = 0x3164'7261'7567'7563;  // "cuguard1"

struct Handle {
  uint64_t magic = kMagic;
  uint64_t broker = 0;
  DescriptorKey key;
  uint64_t size = 0;
  uint64_t offset = 0;  // In the mapping.
  uint64_t mapping_bytes = 0;
  uint64_t reserved = 0;
};
static_assert(sizeof(Handle) == sizeof(CUipcMemHandle));

struct Import {
  Handle handle;
  Allocation allocation;
  int openings = 1;
};

struct Sharing {
  Mutex mutex{LockRank::kIpc};
  std::optional<uint64_t> broker;
  std::vector<Import> imports;

  // Those of a destroyed context are gone from the shadow table.
  void DropStaleImports() {
    std::erase_if(imports, [](const Import& import) {
      const auto current = Shadow().FindOuter(import.allocation.address);
      return !current || current->allocated_at != import.allocation.allocated_at;
    });
  }
};

int OpenPages(DescriptorKey key) {
  const auto allocation = Shadow().FindOuter(key.address);
  if (!allocation || allocation->allocated_at != key.identity || allocation->freed()) return -1;
  const OwnCallScope scope(allocation->context);
  return GuardedMappings().Export(key.address);
}

CUresult CannotShare() {
  Notice(
      "cannot share guarded memory between these processes; run the exporting one with "
      "allocator=native");
  return CUDA_ERROR_MAP_FAILED;
}

}  // namespace

CUresult ExportGuarded(const Allocation& allocation, CUipcMemHandle* handle) {
  auto& sharing = Immortal<Sharing>();
  const std::lock_guard lock(sharing.mutex);
  if (!sharing.broker) {
    sharing.broker = StartDescriptorBroker(OpenPages);
    // The importer's own failure will not say why.
    Notice(
        "an IPC handle was made. This process's descendants can open it, as can this user's other "
        "processes under cudaguard; for any other importer, run this one with allocator=native");
  }
  const auto mapping = GuardedMappings().Find(allocation.address);
  if (!sharing.broker || !mapping) return CannotShare();
  const Handle ours{.broker = *sharing.broker,
                    .key = {allocation.address, allocation.allocated_at},
                    .size = allocation.size,
                    .offset = allocation.address - mapping->address,
                    .mapping_bytes = mapping->bytes};
  std::memcpy(handle, &ours, sizeof ours);
  ++GapCounter(Gap::kIpcExport);
  return CUDA_SUCCESS;
}

std::optional<CUresult> OpenGuarded(const CUipcMemHandle& handle, const char* api,
                                    CUdeviceptr* address) {
  const auto ours = std::bit_cast<Handle>(handle);
  if (ours.magic != kMagic) return std::nullopt;
  Allocation allocation = NewAllocation(0, ours.size, MemoryKind::kImported, api);
  auto& sharing = Immortal<Sharing>();
  const std::lock_guard lock(sharing.mutex);
  // The driver does not let a process open its own handles either.
  if (allocation.context == nullptr || sharing.broker == ours.broker)
    return CUDA_ERROR_INVALID_CONTEXT;
  sharing.DropStaleImports();
  for (Import& import : sharing.imports) {
    if (import.handle.broker != ours.broker || import.handle.key.identity != ours.key.identity ||
        import.allocation.context != allocation.context)
      continue;
    ++import.openings;
    *address = import.allocation.address;
    return CUDA_SUCCESS;
  }
  const int descriptor = FetchDescriptor(ours.broker, ours.key);
  if (descriptor < 0) return CannotShare();
  const auto mapping = GuardedMappings().Import(allocation.device, descriptor, ours.mapping_bytes);
  close(descriptor);
  if (!mapping) return CannotShare();
  allocation.tier = Tier::kGuarded;
  allocation.address = *address = mapping->address + ours.offset;
  allocation.margin_before = mapping->gap + ours.offset;
  allocation.margin_after = mapping->address + mapping->bytes + mapping->gap - allocation.end();
  Shadow().Insert(allocation);
  sharing.imports.push_back({ours, allocation});
  return CUDA_SUCCESS;
}

std::optional<CUresult> CloseGuarded(uint64_t address, absl::FunctionRef<CUresult()> wait) {
  if (!GuardedMappings().Find(address)) return std::nullopt;
  if (const CUresult waited = wait(); waited != CUDA_SUCCESS) return waited;
  auto& sharing = Immortal<Sharing>();
  const std::lock_guard lock(sharing.mutex);
  sharing.DropStaleImports();
  const auto import = std::ranges::find(sharing.imports, address,
                                        [](const Import& open) { return open.allocation.address; });
  if (import == sharing.imports.end()) return CUDA_ERROR_INVALID_VALUE;
  if (--import->openings == 0) {
    Shadow().Erase(import->allocation);
    GuardedMappings().Release(address);
    sharing.imports.erase(import);
  }
  return CUDA_SUCCESS;
}

}  // namespace cudaguard
