#include "shim/roomy_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/per_thread.h"
#include "shim/arch/x86_64/switch_stack.h"

namespace cudaguard {
namespace {

constexpr size_t kRoomNeeded = 256 << 10;
constexpr size_t kSpareBytes = 1 << 20;

class ThreadStacks {
 public:
  ThreadStacks() {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    void* lowest = nullptr;
    pthread_attr_getstack(&attributes, &lowest, &own_bytes_);
    own_ = reinterpret_cast<uintptr_t>(lowest);
    pthread_attr_destroy(&attributes);
  }
  ThreadStacks(const ThreadStacks&) = delete;
  ThreadStacks& operator=(const ThreadStacks&) = delete;
  ~ThreadStacks() {
    if (spare_ != nullptr && !on_spare) munmap(spare_, kSpareBytes);
  }

  bool HasRoomAt(uintptr_t address) const {
    return address - own_ < own_bytes_ && address - own_ >= kRoomNeeded;
  }

  // Null if there is no memory.
  char* TopOfSpare() {
    if (spare_ == nullptr) {
      void* memory = mmap(nullptr, kSpareBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
      if (memory == MAP_FAILED) return nullptr;
      mprotect(memory, getpagesize(), PROT_NONE);
      spare_ = static_cast<char*>(memory);
    }
    return spare_ + kSpareBytes;
  }

  bool on_spare = false;

 private:
  uintptr_t own_ = 0;
  size_t own_bytes_ = 0;
  char* spare_ = nullptr;
};

}  // namespace

char* SpareStackIfNeeded() {
  ThreadStacks& stacks = PerThread<ThreadStacks>();
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return stacks.on_spare || stacks.HasRoomAt(here) ? nullptr : stacks.TopOfSpare();
}

void RunOnSpareStack(absl::FunctionRef<void()> body, char* top) {
  ThreadStacks& stacks = PerThread<ThreadStacks>();
  stacks.on_spare = true;
  cudaguard_call_on_stack(
      &body, [](void* function) { (*static_cast<decltype(body)*>(function))(); }, top);
  stacks.on_spare = false;
}

}  // namespace cudaguard
