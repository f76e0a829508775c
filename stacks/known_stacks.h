// Recognises a native stack that this thread has unwound before, without unwinding it again.
//
// A stack is the same if it ends at the same place and each frame's return address is still where
// it was. One for each thread.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace cudaguard {

class KnownStacks {
 public:
  KnownStacks();

  // `innermost` is where the first return address lies. Returns the hash that Learn was given.
  std::optional<uint64_t> Find(void* const* innermost);

  // Call with the return addresses from that one on. It looks for their places only when they come
  // a second time, as that is slow.
  void Learn(void* const* innermost, std::span<void* const> addresses, uint64_t hash);

 private:
  struct Slot {
    void* const* place;
    void* address;
  };
  struct Stack {
    std::vector<Slot> slots;
    uint64_t hash;
  };

  // A coroutine's stack may be gone by the next time, so only the thread's own is read.
  bool IsOwn(void* const* place) const {
    return reinterpret_cast<uintptr_t>(place) - lowest_ < bytes_;
  }

  uintptr_t lowest_ = 0;
  size_t bytes_ = 0;
  size_t slots_ = 0;
  absl::flat_hash_map<void* const*, std::vector<Stack>> by_innermost_;
  absl::flat_hash_map<uint64_t, uint8_t> times_seen_;
};

}  // namespace cudaguard
