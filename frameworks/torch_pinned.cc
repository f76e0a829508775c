#include "frameworks/torch_pinned.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/loader.h"
#include "base/survive.h"
#include "frameworks/blocks.h"

namespace cudaguard {
namespace {

// c10::Allocator::allocate, whose result starts with the address. It follows the destructors.
using Allocate = void** (*)(void** result, void* allocator, size_t bytes);
constexpr size_t kAllocateSlot = 2;
constexpr size_t kSlotsBeforeFirst = 2;  // For dynamic_cast, the last being the type.

Allocate real_allocate = nullptr;

// Apart, so that PyTorch's exceptions pass through no frame of ours that has a handler.
[[gnu::noinline]] void NoteBlock(void* address, size_t bytes) {
  Survives([&] {
    AddBlock(reinterpret_cast<uint64_t>(address), bytes, std::bit_ceil(bytes),
             "PyTorch's host allocator");
  });
}

// A block is not seen to be freed, and lasts until the next one takes its place.
void** AllocateAndNote(void** result, void* allocator, size_t bytes) {
  real_allocate(result, allocator, bytes);
  NoteBlock(*result, bytes);
  return result;
}

void*** FindAllocator() {
  constexpr int8_t kCuda = 1;
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto get = reinterpret_cast<void*** (*)(int8_t)>(
      library != nullptr ? RealDlsym(library, "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE")
                         : nullptr);
  dlerror();  // The program must not see the errors of our lookups.
  return get != nullptr ? get(kCuda) : nullptr;
}

}  // namespace

void AttachToTorchHostAllocator() {
  static std::atomic<bool> attached;
  void*** const allocator = attached ? nullptr : FindAllocator();
  if (allocator == nullptr || attached.exchange(true)) return;
  const char* type_name = static_cast<const char**>((*allocator)[-1])[1];
  if (std::strstr(type_name, "CUDACachingHostAllocator") == nullptr) return;
  // The table itself is read-only, so the object gets a copy, with room for later versions' slots.
  static std::array<void*, 48> table;
  std::copy_n(*allocator - kSlotsBeforeFirst, table.size(), table.begin());
  void** const slots = table.data() + kSlotsBeforeFirst;
  real_allocate = reinterpret_cast<Allocate>(slots[kAllocateSlot]);
  slots[kAllocateSlot] = reinterpret_cast<void*>(AllocateAndNote);
  __atomic_store_n(allocator, slots, __ATOMIC_RELEASE);
}

}  // namespace cudaguard
