// Checks unwind, symbolise and parse, for which a fiber's or a small thread's stack has no room.
#pragma once

#include "absl/functional/function_ref.h"

namespace cudaguard {

// Runs `body` on the caller's stack if that has room, and else on a spare one of this thread.
// Unwinding goes on from there into the caller's frames.
void RunOnRoomyStack(absl::FunctionRef<void()> body);

}  // namespace cudaguard
