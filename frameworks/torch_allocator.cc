#include "frameworks/torch_allocator.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/align.h"
#include "base/coverage.h"
#include "frameworks/blocks.h"
#include "frameworks/private_pools.h"
#include "frameworks/private_symbols.h"
#include "frameworks/split_pools.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

constexpr char kNoCacheVariable[] = "PYTORCH_NO_CUDA_MEMORY_CACHING";
constexpr char kNativeNamespace[] = "_ZN3c104cuda20CUDACachingAllocator6Native";
constexpr char kAllocatorName[] = "PyTorch's allocator";
constexpr uint64_t kBlockUnit = 512;

// The start of c10's TraceEntry.
struct TraceEntry {
  enum Action : int { kAllocate = 0, kFreeRequested = 1, kNewSegment = 3, kMapSegment = 5 };
  Action action;
  int8_t device;
  uint64_t address;
  void* context[2];
  void* stream;
  uint64_t size;
  uint64_t pool_id[2];  // Both 0 for the ordinary pool.
};

enum class Layout { kUntested, kKnown, kUnknown };
std::atomic<Layout> layout = Layout::kUntested;
std::atomic<bool> cache_turned_off = false;

void CountUnknownVersion() { ++GapCounter(Gap::kPoolVersion); }

// The first entry tells of the segment that we have just seen allocated. If our reading of it
// agrees, the fields are where we expect. Older versions keep a time in place of the pool.
void TestLayout(const TraceEntry& entry) {
  const std::optional<Allocation> segment = Shadow().FindOuter(entry.address);
  const bool agrees = segment && segment->end() == entry.address + entry.size &&
                      entry.pool_id[0] <= UINT32_MAX && entry.pool_id[1] <= UINT32_MAX;
  layout = agrees ? Layout::kKnown : Layout::kUnknown;
  if (!agrees) CountUnknownVersion();
}

// Runs under the allocator's lock.
void Follow(const TraceEntry& entry) {
  if (layout == Layout::kUntested &&
      (entry.action == TraceEntry::kNewSegment || entry.action == TraceEntry::kMapSegment)) {
    TestLayout(entry);
  }
  if (layout != Layout::kKnown) return;
  const bool is_private = entry.pool_id[0] != 0 || entry.pool_id[1] != 0;
  const uint64_t reserved = RoundUp(entry.size, kBlockUnit);
  if (entry.action == TraceEntry::kFreeRequested) return FreeBlock(entry.address);
  if (entry.action != TraceEntry::kAllocate) return;
  if (!is_private) {
    AddBlock(entry.address, entry.size, reserved, kAllocatorName);
  } else if (NotePrivateBlock({entry.pool_id[0], entry.pool_id[1]}, entry.address, reserved)) {
    AddGraphBlock(entry.address, entry.size, reserved, kAllocatorName);
  } else {
    ++GapCounter(Gap::kPoolPrivate);
  }
}

}  // namespace

void TurnOffTorchCache() {
  if (std::getenv(kNoCacheVariable) != nullptr) return;
  setenv(kNoCacheVariable, "1", 0);
  cache_turned_off = true;
}

void AttachToTorchAllocator() {
  static std::atomic_flag attached;
  if (attached.test_and_set()) return;
  if (cache_turned_off) {
    NoteSplitPool(kTorchAllocatorLibrary);
    ++GapCounter(Gap::kPoolSetting, absl::StrCat("set ", kNoCacheVariable,
                                                 "=1, so PyTorch's memory statistics read 0"));
  }
  const auto find = [](const char* name) {
    return FindPrivateSymbol(kTorchAllocatorLibrary, absl::StrCat(kNativeNamespace, name));
  };
  void* const allocator = find("L9allocatorE");
  const auto attach = reinterpret_cast<void (*)(void*, std::function<void(const TraceEntry&)>)>(
      find("22NativeCachingAllocator27attachAllocatorTraceTrackerESt8function"));
  if (allocator == nullptr || attach == nullptr) return CountUnknownVersion();
  attach(allocator, Follow);  // The allocator's lock, which this thread holds, is recursive.
}

}  // namespace cudaguard
