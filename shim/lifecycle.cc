#include "shim/lifecycle.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/driver/driver.h"
#include "base/options.h"
#include "base/process.h"
#include "base/survive.h"
#include "blas/checks/static_cublas.h"
#include "calls/launches.h"
#include "calls/leaks.h"
#include "calls/synchronization.h"
#include "calls/watcher.h"
#include "cupti/kernel_times.h"
#include "cupti/launch_tracer.h"
#include "frameworks/pools.h"
#include "report/reporter.h"
#include "timeline/captures.h"

namespace cudaguard {
namespace {

enum class State { kWaiting, kChecking, kForked };

std::atomic<State> state = State::kWaiting;
std::atomic<pid_t> checked_process;
std::atomic<pid_t> process_that_wanted_driver;
std::atomic<int> abrupt_status;

// A vfork child shares our memory, and runs no fork handler.
bool IsChecking() { return state == State::kChecking && checked_process == getpid(); }

RunFacts Facts() {
  int version = 0;
  char name[256] = "";
  CUDAGUARD_DRIVER(cuDriverGetVersion)(&version);
  CUDAGUARD_DRIVER(cuDeviceGetName)(name, sizeof name, 0);
  return {absl::StrCat(version / 1000, ".", version % 1000 / 10), name};
}

void CheckAtExit() {
  if (!IsChecking()) return;
  const InsideHook inside;
  Survives(CheckEverything);
  Survives(FlushKernelTimes);
}

void FinishAbruptly() {
  CheckEverything();
  abrupt_status = FinishRun(abrupt_status);
}

void FinishAbruptlyWithLeaks() {
  CheckEverything();
  ReportLeaks(nullptr);
  abrupt_status = FinishRun(abrupt_status);
}

void Start() {
  const InsideHook inside;
  if (int version = 0;
      CUDAGUARD_DRIVER(cuDriverGetVersion)(&version) == CUDA_SUCCESS && version < kOldestDriver) {
    ExitWithUsageError(absl::StrCat("this driver is for CUDA ", Facts().driver_version,
                                    "; checking needs driver 555 (CUDA 12.5) or later"));
  }
  StartRun(Facts());
  checked_process = getpid();
  // A child inherits our locks but not our threads, and cannot use the parent's CUDA anyway.
  pthread_atfork(nullptr, nullptr, [] { state = State::kForked; });
  if (GetOptions().cupti) StartCupti(UnhookedLaunchListener());
  StartPools();
  StartWatcher(FinishAbruptly);
  // Registered after the driver's and CUPTI's own handlers, so it runs while they still work.
  std::atexit(CheckAtExit);
  state = State::kChecking;
}

void SayIfDriverIsMissing() {
  if (process_that_wanted_driver.exchange(0) != getpid()) return;
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    Notice("no CUDA driver (libcuda.so.1) could be loaded, so nothing was checked");
  }
}

}  // namespace

bool EnsureStarted() {
  if (state == State::kWaiting) {
    CUcontext context = nullptr;
    if (FindDriverFunction("cuCtxGetCurrent") == nullptr ||
        CUDAGUARD_DRIVER(cuCtxGetCurrent)(&context) != CUDA_SUCCESS)
      return false;
    static std::once_flag once;
    std::call_once(once, Start);
  }
  return state == State::kChecking;
}

void NoteDriverWanted() { process_that_wanted_driver = getpid(); }

void NoteInitFailure(CUresult result) {
  static std::atomic<bool> said;
  if (state != State::kWaiting || said.exchange(true)) return;
  Notice(absl::StrCat("no usable GPU (cuInit returned ", ErrorName(result),
                      "), so nothing was checked"));
}

void Checkpoint() {
  if (!AnyCaptureInProgress()) CheckAtExit();
}

int Finish(int status, Ending ending) {
  if (state == State::kWaiting && ending == Ending::kOrderly) SayIfDriverIsMissing();
  if (!IsChecking()) return status;
  if (ending != Ending::kOrderly) {
    abrupt_status = status;
    RunOnWatcher(ending == Ending::kExec ? FinishAbruptly : FinishAbruptlyWithLeaks);
    return abrupt_status;
  }
  Survives([] {
    ReportLeaks(nullptr);
    blas::CountStaticCublas();
  });
  return FinishRun(status);
}

}  // namespace cudaguard
