#pragma once

#include <functional>

namespace cudaguard {

// A detached thread that takes none of the program's signals. Returns whether it started.
bool StartBackgroundThread(const char* name, std::function<void()> body);

}  // namespace cudaguard
