// Checks unwind, symbolise and parse, for which a fiber's or a small thread's stack has no room.
#pragma once

#include "absl/functional/function_ref.h"

namespace cudaguard {

// The top of this thread's spare stack; null if the present one will do.
char* SpareStackIfNeeded();
void RunOnSpareStack(absl::FunctionRef<void()> body, char* top);

// Runs `body` on the caller's stack if that has room, and else on a spare one of this thread.
// Unwinding goes on from there into the caller's frames.
template <typename Body>
[[gnu::always_inline]] inline void RunOnRoomyStack(const Body& body) {
  // Inline, since every launch has to unwind the frames that this adds.
  if (char* const top = SpareStackIfNeeded()) return RunOnSpareStack(body, top);
  body();
}

}  // namespace cudaguard
