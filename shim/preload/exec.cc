// The ways to start another program. Each passes on the environment of inheritance.h.
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>

#include "shim/preload/ending.h"
#include "shim/preload/inheritance.h"
#include "shim/preload/loader.h"

namespace cudaguard::preload {
namespace {

struct RealFunctions {
  decltype(&execve) by_path, by_name;
  decltype(&fexecve) by_descriptor;
  decltype(&posix_spawn) spawn_by_path, spawn_by_name;
};

const RealFunctions& Real() {
  static RealFunctions real;
  const auto find = []<typename Function>(Function& function, const char* name) {
    if (function == nullptr) function = reinterpret_cast<Function>(NextDlsym()(RTLD_NEXT, name));
  };
  find(real.by_path, "execve");
  find(real.by_name, "execvpe");
  find(real.by_descriptor, "fexecve");
  find(real.spawn_by_path, "posix_spawn");
  find(real.spawn_by_name, "posix_spawnp");
  return real;
}

// Exec often follows vfork, where the loader's lock is not ours to take.
[[gnu::constructor]] void FindRealFunctionsEarly() { Real(); }

template <typename Function, typename... Arguments>
int Start(int failure, char* const* environment, Function function, Arguments... arguments) {
  void* room = alloca(BytesForNextEnvironment(environment));
  return function(arguments..., NextEnvironment(environment, failure, room));
}

template <typename Function, typename Program>
int Exec(Function function, Program program, char* const* arguments, char* const* environment) {
  return Start(FinishBeforeExec(), environment, function, program, arguments);
}

int ExecList(decltype(&execve) function, const char* program, const char* first, va_list rest,
             bool ends_with_environment) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* next = first; next != nullptr; next = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, char*);
  return Exec(function, program, arguments, ends_with_environment ? va_arg(rest, char**) : environ);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, char* const* arguments, char* const* environment) noexcept {
  return Exec(Real().by_path, path, arguments, environment);
}

int execv(const char* path, char* const* arguments) noexcept {
  return Exec(Real().by_path, path, arguments, environ);
}

int execvpe(const char* name, char* const* arguments, char* const* environment) noexcept {
  return Exec(Real().by_name, name, arguments, environment);
}

int execvp(const char* name, char* const* arguments) noexcept {
  return Exec(Real().by_name, name, arguments, environ);
}

int fexecve(int descriptor, char* const* arguments, char* const* environment) noexcept {
  return Exec(Real().by_descriptor, descriptor, arguments, environment);
}

#define CUDAGUARD_EXEC_LIST(name, real, ends_with_environment)                             \
  int name(const char* program, const char* first, ...) noexcept {                         \
    va_list rest;                                                                          \
    va_start(rest, first);                                                                 \
    const int result = ExecList(Real().real, program, first, rest, ends_with_environment); \
    va_end(rest);                                                                          \
    return result;                                                                         \
  }
CUDAGUARD_EXEC_LIST(execl, by_path, false)
CUDAGUARD_EXEC_LIST(execle, by_path, true)
CUDAGUARD_EXEC_LIST(execlp, by_name, false)

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const* arguments,
                char* const* environment) {
  return Start(0, environment, Real().spawn_by_path, pid, path, actions, attributes, arguments);
}

int posix_spawnp(pid_t* pid, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const* arguments,
                 char* const* environment) {
  return Start(0, environment, Real().spawn_by_name, pid, name, actions, attributes, arguments);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cudaguard::preload
