#include "base/readable.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace cudaguard {

std::optional<bool> IsReadable(const void* address, uint64_t size) {
  constexpr uint64_t kMostSamples = 32;
  constexpr uint64_t kPageBytes = 4096;
  const auto start = reinterpret_cast<uint64_t>(address);
  if (size > PTRDIFF_MAX || start > UINT64_MAX - size) return false;
  const uint64_t step = std::max(kPageBytes, size / kMostSamples + 1);
  std::array<iovec, kMostSamples + 1> samples{};
  size_t count = 0;
  for (uint64_t offset = 0; offset < size; offset += step) {
    samples[count++] = {reinterpret_cast<void*>(start + offset), 1};
  }
  samples[count++] = {reinterpret_cast<void*>(start + size - 1), 1};
  std::array<char, samples.size()> sink{};
  const iovec local{sink.data(), count};
  const ssize_t read = process_vm_readv(getpid(), &local, 1, samples.data(), count, 0);
  if (read < 0 && errno != EFAULT) return std::nullopt;
  return read == static_cast<ssize_t>(count);
}

bool IsUnmapped(uint64_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address - address % getpagesize()), 1, &resident) != 0 &&
         errno == ENOMEM;
}

}  // namespace cudaguard
