// PyTorch's pools for CUDA graphs and MemPools.
//
// Graphs that share a pool reuse each other's blocks, and torch.compile makes tensors there without
// telling the allocator. So such a pool's blocks count only during the capture that made them,
// whose nodes keep their bounds. Thread-safe.
#pragma once

#include <cstdint>
#include <utility>

namespace cudaguard {

// Returns whether the new block is to get bounds of its own.
bool NotePrivateBlock(std::pair<uint64_t, uint64_t> pool_id, uint64_t address, uint64_t reserved);

void NoticeCaptureEnded();

}  // namespace cudaguard
