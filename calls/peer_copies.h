// Copies between devices. Without peer access the driver stages an ordinary copy only for its own
// allocations, so for ours it has to be asked for a peer copy.
#pragma once

#include <cuda.h>

#include <span>

#include "calls/copies.h"

namespace cudaguard {

bool NeedsPeerCopy(std::span<const CheckedOperand> operands);

// For batches and graph nodes, which have no peer form: tells the user, once, how to get a copy
// among these past the driver.
void AdviseOnPeerCopies(std::span<const CheckedOperand> operands);

// Copies the first operand to the second, in any shape. A synchronous copy between devices does not
// wait on the host either, so this serves for both forms.
CUresult CopyBetweenPeers(const CheckedOperands& operands, CUstream stream);

}  // namespace cudaguard
