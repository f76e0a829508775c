// Gives the core the last word on every way out of the process.
#include "shim/preload/ending.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "shim/preload/inheritance.h"
#include "shim/preload/loader.h"
#include "shim/preload/stubs.h"

namespace cudaguard::preload {
namespace {

int Finish(int status, Ending ending) {
  const CoreInterface* core = CoreIfLoaded();
  if (core != nullptr) status = core->finish(status, ending);
  return (status & 0xff) == 0 && InheritedFailure() != 0 ? InheritedFailure() : status;
}

void FinishAtExit(int status, void* /*unused*/) {
  const int final_status = Finish(status, Ending::kOrderly);
  // glibc lets a handler call exit again: it runs the remaining ones and flushes the streams.
  if (final_status != status) std::exit(final_status);
}

// Registered before anything of the program's, so it runs after all of its destructors.
[[gnu::constructor]] void RegisterLastExitHandler() { on_exit(FinishAtExit, nullptr); }

[[noreturn]] void ExitNow(int status) {
  const int final_status = Finish(status, Ending::kAbrupt);
  for (;;) syscall(SYS_exit_group, final_status);
}

}  // namespace

int FinishBeforeExec() { return Finish(0, Ending::kExec); }

extern "C" [[gnu::visibility("default")]] void _exit(int status) { ExitNow(status); }
extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept { ExitNow(status); }

extern "C" [[gnu::visibility("default")]] void quick_exit(int status) noexcept {
  const auto next = reinterpret_cast<void (*)(int)>(NextDlsym()(RTLD_NEXT, "quick_exit"));
  next(Finish(status, Ending::kAbrupt));
  __builtin_unreachable();
}

}  // namespace cudaguard::preload
