// Gives PyTorch's pinned tensors their own bounds. Its host allocator rounds each up to a power of
// two, and has no way to tell anyone.
#pragma once

namespace cudaguard {

// Does nothing until PyTorch is loaded, or once it has succeeded.
void AttachToTorchHostAllocator();

}  // namespace cudaguard
