// Follows which global memory has been written, so that a use of the rest can be reported.
//
// Doubt never becomes an accusation: what a writer that we cannot follow may reach counts as
// written.
#pragma once

#include <span>

#include "base/driver/context_state.h"
#include "kernels/watches.h"
#include "timeline/work.h"

namespace cudaguard {

// Call before each launch. In a sampled one, has the kernel tell of its use of unwritten memory.
void FollowKernelWrites(const Work& launch, ContextState& context, bool is_sampled,
                        Watches& watches);

// For the operands of a copy or a library call, which have been located.
void NoteWrites(std::span<const Use> uses);

// A kernel went outside the allocation of its pointer, so any memory may have been written.
void NoteStrayAccess();
// Whether something unseen may have written memory that looks unwritten.
bool MayHaveUnseenWriter();

// The rows and hint that tell which part of an allocation of `size` bytes was written.
void DescribeUnwritten(uint64_t size, Unwritten unwritten, uint64_t element_bytes,
                       Finding& finding);

}  // namespace cudaguard
