// All that the thin preloaded library knows of the core, which it loads on first CUDA use.
#pragma once

#include <sys/stat.h>

namespace cudaguard {

enum class Ending {
  kOrderly,  // Exit handlers have run.
  kAbrupt,   // _exit, perhaps from a signal handler.
  kExec,
};

struct CoreInterface {
  // What the program should call in place of `real`, the function called `name`.
  void* (*wrap)(const char* name, void* real);
  // The program is about to dlopen the driver.
  void (*driver_wanted)();
  // Returns the status to exit with.
  int (*finish)(int status, Ending ending);
};

inline constexpr char kCoreEntryPoint[] = "cudaguard_core";
// `initial_stderr` is what descriptor 2 was before `main`, or null if it was closed.
using CoreEntryPoint = const CoreInterface* (*)(const struct stat* initial_stderr,
                                                const char* const* hidden_environment);

}  // namespace cudaguard
