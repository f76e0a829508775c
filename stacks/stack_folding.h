// Cuts a symbolised stack down to the program's own frames.
#pragma once

#include <span>

#include "base/frame.h"
#include "stacks/python_stack.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

// Whether the frame is in one of cudaguard's libraries. Needs only its module.
bool IsOwnFrame(const Frame& frame);

// Replaces the interpreter's frames in `native` by the Python frames that they were running.
Stack WeavePythonFrames(Stack native, std::span<const PythonFrame> python);

// Folds the CUDA runtime, nvcc's launch stubs and NVIDIA's libraries at the top into the name of
// the call, and drops the frames below main or a test.
CallSite FoldStack(Stack stack);

}  // namespace cudaguard
