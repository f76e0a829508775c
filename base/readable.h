#pragma once

#include <cstdint>
#include <optional>

namespace cudaguard {

// Whether the host can read `size` > 0 bytes at `address`; nullopt if a sandbox forbids the test.
// It samples both ends and a few pages between, so a large file is not paged in.
std::optional<bool> IsReadable(const void* address, uint64_t size);

// All memory that CUDA hands out has a place in the process's address space.
bool IsUnmapped(uint64_t address);

}  // namespace cudaguard
