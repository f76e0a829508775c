// Gives the core the last word on every way out of the process.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "shim/preload/loader.h"
#include "shim/preload/stubs.h"

namespace cudaguard::preload {
namespace {

int Finish(int status, Ending ending) {
  const CoreInterface* core = CoreIfLoaded();
  return core != nullptr ? core->finish(status, ending) : status;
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

// Looked up early: exec often follows vfork, where the loader's lock is not ours to take.
constexpr const char* kExecNames[] = {"execl",  "execle", "execlp",  "execv",
                                      "execve", "execvp", "execvpe", "fexecve"};
void* next_exec[sizeof kExecNames / sizeof *kExecNames];

[[gnu::constructor]] void FindNextExec() {
  void** next = next_exec;
  for (const char* name : kExecNames) *next++ = NextDlsym()(RTLD_NEXT, name);
}

}  // namespace

extern "C" void* cudaguard_before_exec(Stub& stub, void* /*first*/, void* /*second*/) {
  Finish(0, Ending::kAbrupt);
  if (next_exec[0] == nullptr) FindNextExec();
  void** next = next_exec;
  for (const char* const* name = kExecNames; __builtin_strcmp(*name, stub.name) != 0; ++name)
    ++next;
  return *next;
}

extern "C" [[gnu::visibility("default")]] void _exit(int status) { ExitNow(status); }
extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept { ExitNow(status); }

extern "C" [[gnu::visibility("default")]] void quick_exit(int status) noexcept {
  const auto next = reinterpret_cast<void (*)(int)>(NextDlsym()(RTLD_NEXT, "quick_exit"));
  next(Finish(status, Ending::kAbrupt));
  __builtin_unreachable();
}

}  // namespace cudaguard::preload
