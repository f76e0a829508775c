// PyTorch runs backward() on threads of its own, which have no Python frames.
#pragma once

namespace cudaguard {

// Takes the descriptor of the engine's run_backward, and has each call open a BackwardScope. No
// Python frame is added, for torch.compile would try to compile it. False if it is not as expected.
bool FollowBackwardCalls(void* method_descriptor);

}  // namespace cudaguard
