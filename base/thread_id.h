#pragma once

#include <unistd.h>

#include <cstdint>

namespace cudaguard {

// The id that gdb and top show, without a system call each time.
inline uint32_t ThreadId() {
  static thread_local const auto id = static_cast<uint32_t>(gettid());
  return id;
}

}  // namespace cudaguard
