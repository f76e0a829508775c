// PyTorch's caching allocator, from Python or C++, with or without expandable segments. Its
// cudaMallocAsync backend needs nothing: there, each tensor is a call to the driver.
#pragma once

namespace cudaguard {

inline constexpr char kTorchAllocatorLibrary[] = "libc10_cuda.so";

// For pools=split. PyTorch reads the setting at its first allocation.
void TurnOffTorchCache();

// Call when the allocator asks the driver for memory: it is then set up, and the first time it has
// handed out no block yet.
void AttachToTorchAllocator();

}  // namespace cudaguard
