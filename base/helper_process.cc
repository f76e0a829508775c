#include "base/helper_process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace cudaguard {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr int kCannotRun = 127;

struct Job {
  std::vector<const char*> command, environment;
  std::vector<char> stack = std::vector<char>(2 * kStackBytes);
  int status = -1;
};

std::vector<const char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].c_str();
  return pointers;
}

// These two share the program's memory, so they make bare system calls, which no hook sees.
int Execute(void* data) {
  const Job& job = *static_cast<Job*>(data);
  const long nowhere = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
  for (int descriptor = 0; descriptor < 3; ++descriptor) syscall(SYS_dup3, nowhere, descriptor, 0);
  syscall(SYS_execve, job.command[0], job.command.data(), job.environment.data());
  return kCannotRun;
}

int StartAndWait(void* data) {
  Job& job = *static_cast<Job*>(data);
  // If the program ignores SIGCHLD, so does this process, and there would be no status.
  const uint64_t default_action[4] = {};
  syscall(SYS_rt_sigaction, SIGCHLD, default_action, nullptr, sizeof(uint64_t));
  const int helper =
      clone(Execute, &job.stack[kStackBytes], CLONE_VM | CLONE_VFORK | SIGCHLD, &job);
  if (helper > 0) syscall(SYS_wait4, helper, &job.status, 0, nullptr);
  return 0;
}

}  // namespace

std::optional<int> RunHelper(const std::vector<std::string>& command,
                             const std::vector<std::string>& environment) {
  Job job{Pointers(command), Pointers(environment)};
  // None of the program's handlers may run in the go-between.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  // A child that sends no signal is hidden from wait(), but only until it calls exec.
  const int go_between =
      clone(StartAndWait, job.stack.data() + job.stack.size(), CLONE_VM | CLONE_VFORK, &job);
  if (go_between > 0) waitpid(go_between, nullptr, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return WIFEXITED(job.status) ? std::optional(WEXITSTATUS(job.status)) : std::nullopt;
}

}  // namespace cudaguard
