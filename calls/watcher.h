// A thread that reports kernels' findings while the program is not calling CUDA, and that does
// the last checks when the process ends from a signal handler, where little else is safe.
#pragma once

namespace cudaguard {

// Also takes over those fatal signals that the program has left at their default.
// `on_termination` runs on it before SIGTERM ends the process.
void StartWatcher(void (*on_termination)());

// Runs `task` there and returns whether it ended in time. Async-signal-safe.
bool RunOnWatcher(void (*task)());

}  // namespace cudaguard
