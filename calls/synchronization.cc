#include "calls/synchronization.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "calls/canary_checks.h"
#include "calls/deferred_frees.h"
#include "kernels/inline_checks.h"
#include "report/reporter.h"
#include "timeline/blame.h"
#include "timeline/captures.h"
#include "timeline/flight_recorder.h"

namespace cudaguard {
namespace {

constexpr std::chrono::seconds kBriefWait{3};
constexpr std::chrono::microseconds kPollInterval{100};

struct Fault {
  Mutex reporting{
      LockRank::kWatcher};  // A second thread must not exit before the first has reported.
  std::atomic<bool> seen = false;
};

// The driver's own free waits without disturbing a capture, where it is allowed at all.
CUresult WaitAsAFreeDoes(CUcontext context) {
  CUdeviceptr scratch = 0;
  const OwnCallScope scope(context);
  const CUresult result = CUDAGUARD_DRIVER(cuMemAlloc)(&scratch, 1);
  return result == CUDA_SUCCESS ? CUDAGUARD_DRIVER(cuMemFree)(scratch) : result;
}

CUresult PollUntilIdle(CUcontext context) {
  const OwnCallScope scope(context);
  CUevent event = nullptr;
  CUresult result = CUDAGUARD_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
  if (result != CUDA_SUCCESS) return result;
  result = CUDAGUARD_DRIVER(cuCtxRecordEvent)(context, event);
  if (result == CUDA_SUCCESS) {
    const auto deadline = std::chrono::steady_clock::now() + kBriefWait;
    while ((result = CUDAGUARD_DRIVER(cuEventQuery)(event)) == CUDA_ERROR_NOT_READY &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kPollInterval);
    }
  }
  CUDAGUARD_DRIVER(cuEventDestroy)(event);
  return result;
}

void ReportFault(CUresult error, const char* api) {
  if (CollectKernelFindingsAfterFault()) return;
  if (error == CUDA_ERROR_ASSERT) {
    // The program's own check fired and has said so; it is no memory error.
    ++GapCounter(Gap::kDeviceAssert);
    return;
  }
  const Suspects suspects = Recorder().SuspectsOfFault();
  const Suspects::Launch* prime = PrimeSuspect(suspects);
  Report({Kind::kDeviceFault, prime != nullptr ? prime->record.run.stack : kNoStack}, [&] {
    Finding finding = DescribeFault(suspects, error, api);
    if (finding.fault->exact && IsRecursive(prime->record.run.function)) {
      finding.fault->recursive = true;
      finding.hints.insert(finding.hints.begin(),
                           "the kernel is recursive, so this is probably a stack overflow; raise "
                           "cudaLimitStackSize.");
    }
    return finding;
  });
}

}  // namespace

CUresult Await(const StreamClock& pending, absl::FunctionRef<CUresult()> wait) {
  const CUresult result = wait();
  CollectKernelFindings();
  if (result != CUDA_SUCCESS) return result;
  CompleteFinishedFrees();
  FinishAndCheckCanaries(pending);
  return result;
}

CUresult WaitForContext(CUcontext context) {
  return Await(Recorder().Pending(context), [&] {
    const std::optional<CUresult> result = UnlessCapturing([&] {
      const OwnCallScope scope(context);
      return CUDAGUARD_DRIVER(cuCtxSynchronize)();
    });
    return result ? *result : WaitAsAFreeDoes(context);
  });
}

CUresult WaitForStream(CUstream stream) {
  return Await(Recorder().Pending(stream), [&] {
    const OwnCallScope scope;
    return CUDAGUARD_DRIVER(cuStreamSynchronize)(stream);
  });
}

bool WaitBrieflyForContext(CUcontext context) {
  const StreamClock pending = Recorder().Pending(context);
  const CUresult result = Await(pending, [&] {
    return UnlessCapturing([&] { return PollUntilIdle(context); }).value_or(CUDA_ERROR_NOT_READY);
  });
  NoteResult(result, "cudaguard's final wait");
  if (result == CUDA_SUCCESS || IsDeviceFault(result)) return true;
  if (!pending.empty()) {
    ++GapCounter(Gap::kUnfinishedWork);
  }
  return false;
}

void CheckEverything() {
  for (CUcontext context : Recorder().Contexts()) {
    if (!HasFaulted() && WaitBrieflyForContext(context)) CheckCanariesOf(context);
  }
  CollectKernelFindings();
  if (!HasFaulted()) CountKernelFindings();
}

void NoteResult(CUresult result, const char* api) {
  if (!IsDeviceFault(result)) return;
  auto& fault = Immortal<Fault>();
  const std::lock_guard lock(fault.reporting);
  if (!fault.seen.exchange(true)) ReportFault(result, api);
}

bool HasFaulted() { return Immortal<Fault>().seen; }

void ForgetFault() { Immortal<Fault>().seen = false; }

}  // namespace cudaguard
