#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace cudaguard {

// The id that gdb and top show. glibc has no gettid before 2.30.
inline pid_t QueryThreadId() { return static_cast<pid_t>(syscall(SYS_gettid)); }

// The same without a system call each time.
inline uint32_t ThreadId() {
  static thread_local const auto id = static_cast<uint32_t>(QueryThreadId());
  return id;
}

}  // namespace cudaguard
