// Enters the blocks of a pool in the shadow table. Thread-safe, and does nothing in a forked child.
#pragma once

#include <cstdint>

namespace cudaguard {

// A block of `size` bytes that the calling thread asked for, which takes up `reserved` bytes of the
// pool. `api` has static storage. False if no live allocation holds it.
bool AddBlock(uint64_t address, uint64_t size, uint64_t reserved, const char* api);
// The same for one that graphs may use after its free.
bool AddGraphBlock(uint64_t address, uint64_t size, uint64_t reserved, const char* api);

// The calling thread is about to give the block back. One that was never added is ignored.
void FreeBlock(uint64_t address);

// Drops all blocks in the range, live or freed.
void ForgetBlocks(uint64_t address, uint64_t size);

}  // namespace cudaguard
