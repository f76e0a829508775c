#include "calls/watcher.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <mutex>

#include "allocator/allocator.h"
#include "base/background_thread.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/survive.h"
#include "calls/synchronization.h"
#include "cupti/launch_tracer.h"
#include "kernels/mailboxes.h"

namespace cudaguard {
namespace {

constexpr long kPollNanoseconds = 50'000'000;
constexpr long kNanosecondsPerSecond = 1'000'000'000;
// The interrupted thread may hold a lock that the task needs.
constexpr int kPatienceMilliseconds = 10'000;

sem_t wake;
std::atomic<pid_t> watched_process;
std::atomic<void (*)()> pending_task;
void (*last_words)();

// Once the exit handlers run, the driver may be taken down at any moment.
struct Trimming {
  Mutex mutex{LockRank::kWatcher};
  bool stopped ABSL_GUARDED_BY(mutex) = false;
};

void TrimUnlessExiting() {
  auto& trimming = Immortal<Trimming>();
  const std::lock_guard lock(trimming.mutex);
  if (!trimming.stopped) TrimQuarantine();
}

void StopTrimming() {
  if (watched_process != getpid()) return;
  auto& trimming = Immortal<Trimming>();
  const std::lock_guard lock(trimming.mutex);
  trimming.stopped = true;
}

void Watch() {
  const InsideHook inside;
  for (;;) {
    timespec until{};
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += kPollNanoseconds;
    until.tv_sec += until.tv_nsec / kNanosecondsPerSecond;
    until.tv_nsec %= kNanosecondsPerSecond;
    sem_timedwait(&wake, &until);
    Survives(CollectKernelFindings);
    Survives(TrimUnlessExiting);
    if (void (*task)() = pending_task) {
      Survives(task);
      pending_task = nullptr;
    }
  }
}

void OnFatalSignal(int number, siginfo_t* info, void* /*context*/) {
  RunOnWatcher(CheckEverything);
  std::signal(number, SIG_DFL);
  // A fault happens again on return, which leaves the core dump as it would have been.
  if (info == nullptr || info->si_code <= 0) std::raise(number);
}

// How a pool ends its idle workers.
void OnTermination(int number, siginfo_t* /*info*/, void* /*context*/) {
  struct sigaction present {};
  sigaction(number, nullptr, &present);
  // The program's own handler may call the one that it replaced, and expect nothing of it.
  if (present.sa_sigaction != OnTermination) return;
  RunOnWatcher(last_words);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void HandleUnlessTaken(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

void StartWatcher(void (*on_termination)()) {
  sem_init(&wake, 0, 0);
  if (!StartBackgroundThread("cudaguard", Watch)) return;
  watched_process = getpid();
  std::atexit(StopTrimming);
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    HandleUnlessTaken(number, OnFatalSignal);
  }
  last_words = on_termination;
  HandleUnlessTaken(SIGTERM, OnTermination);
}

bool RunOnWatcher(void (*task)()) {
  if (watched_process != getpid()) return false;
  bool posted = false;
  for (int waited = 0; waited < kPatienceMilliseconds; ++waited) {
    void (*idle)() = nullptr;
    if (posted && pending_task != task) return true;
    if (!posted && pending_task.compare_exchange_strong(idle, task)) posted = sem_post(&wake) == 0;
    const timespec millisecond{.tv_nsec = 1'000'000};
    nanosleep(&millisecond, nullptr);
  }
  return false;
}

}  // namespace cudaguard
