#include "cli/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "cli/console.h"

namespace cudaguard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kGraceForDescendants{2};

// While it lives, the signals that we pass on, and SIGCHLD, wait for Next.
class SignalQueue {
 public:
  SignalQueue() {
    sigemptyset(&queued_);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGUSR1, SIGUSR2,
                             SIGALRM, SIGWINCH}) {
      sigaddset(&queued_, signal);
    }
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&queued_, signal);
    sigprocmask(SIG_BLOCK, &queued_, &original_mask_);
    original_child_handler_ = std::signal(SIGCHLD, SIG_DFL);  // If ignored, statuses would be lost.
  }
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue() { Restore(); }

  void Restore() const {
    std::signal(SIGCHLD, original_child_handler_);
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  }

  // Nothing once `deadline` has passed.
  std::optional<siginfo_t> Next(std::optional<Clock::time_point> deadline) const {
    siginfo_t info = {};
    do {
      const int64_t left =
          deadline ? std::chrono::nanoseconds(*deadline - Clock::now()).count() : 0;
      if (left < 0) break;
      const timespec wait = {.tv_sec = left / std::nano::den, .tv_nsec = left % std::nano::den};
      if (sigtimedwait(&queued_, &info, deadline ? &wait : nullptr) > 0) return info;
    } while (errno == EINTR);
    return std::nullopt;
  }

 private:
  sigset_t queued_ = {}, original_mask_ = {};
  sighandler_t original_child_handler_;
};

bool AsksToEnd(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

// The terminal sends these to its whole foreground group, so the command has its own copy.
bool CameFromTerminal(const siginfo_t& info) {
  return info.si_code == SI_KERNEL && info.si_signo != SIGHUP;
}

void Detach(const std::string& output_path, int input) {
  setsid();
  dup2(input >= 0 ? input : open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(open(output_path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
}

pid_t Start(ChildSpec spec, const SignalQueue& signals) {
  int failure[2];
  const pid_t child = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw CannotRun(spec.command[0], errno);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that we cannot pass on.
    if (!spec.output_path.empty()) Detach(spec.output_path, spec.input);
    for (const auto& [name, value] : spec.environment) setenv(name.c_str(), value.c_str(), 1);
    std::vector<char*> argv;
    for (std::string& argument : spec.command) argv.push_back(argument.data());
    argv.push_back(nullptr);
    signals.Restore();
    execvp(argv[0], argv.data());
    const int error = errno;
    std::ignore = write(failure[1], &error, sizeof error);
    _exit(EXIT_FAILURE);
  }
  close(failure[1]);
  int error = 0;
  const bool failed = read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (!failed) return child;
  waitpid(child, nullptr, 0);
  throw CannotRun(spec.command[0], error);
}

ChildEnd AwaitCommand(pid_t child, const ChildSpec& spec, const SignalQueue& signals) {
  const bool detached = !spec.output_path.empty();
  const pid_t target = detached ? -child : child;
  std::optional<Clock::time_point> deadline;
  if (spec.time_limit) deadline = Clock::now() + *spec.time_limit;
  ChildEnd end;
  while (true) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != child) continue;
      end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      end.status = end.signal != 0 ? 128 + end.signal : WEXITSTATUS(status);
      return end;
    }
    const std::optional<siginfo_t> info = signals.Next(deadline);
    if (!info) {
      end.timed_out = true;
      deadline.reset();
      kill(target, SIGKILL);
    } else if (info->si_signo != SIGCHLD) {
      end.interrupted |= AsksToEnd(info->si_signo);
      if (detached || !CameFromTerminal(*info)) kill(target, info->si_signo);
    }
  }
}

bool HasLiveDescendants() {
  pid_t ended = 0;
  while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return ended == 0;
}

void AwaitDescendants(const ChildSpec& spec, const SignalQueue& signals, ChildEnd& end) {
  const auto awaited = [&] { return spec.awaited ? spec.awaited() : std::vector<pid_t>(); };
  bool announced = false;
  for (auto deadline = Clock::now() + kGraceForDescendants;
       (end.left_running = HasLiveDescendants());) {
    if (const std::optional<siginfo_t> info = signals.Next(deadline)) {
      if (info->si_signo == SIGCHLD) continue;
      end.interrupted |= AsksToEnd(info->si_signo);
      for (const pid_t pid : awaited()) kill(pid, info->si_signo);
      continue;
    }
    const std::vector<pid_t> pids = awaited();
    if (pids.empty() || end.interrupted || spec.time_limit) return;
    if (!announced)
      PrintNote("", absl::StrCat("the command has ended; waiting for process ", pids[0],
                                 ", which still uses CUDA"));
    announced = true;
    deadline = Clock::now() + kGraceForDescendants;
  }
}

}  // namespace

CannotRun::CannotRun(const std::string& program, int error)
    : InputError(absl::StrCat("cannot run ", program, ": ", std::strerror(error))),
      status(error == ENOENT ? 127 : 126) {}

ChildEnd RunChild(const ChildSpec& spec) {
  const SignalQueue signals;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = Start(spec, signals);
  ChildEnd end = AwaitCommand(child, spec, signals);
  AwaitDescendants(spec, signals, end);
  if (end.left_running && !spec.output_path.empty()) kill(-child, SIGKILL);
  return end;
}

void DieBySignal(int signal) {
  const rlimit no_core = {};  // Ours would replace the program's.
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace cudaguard
