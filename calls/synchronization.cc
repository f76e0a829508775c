#include "calls/synchronization.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "calls/canary_checks.h"
#include "calls/deferred_frees.h"
#include "calls/races/pinned_sources.h"
#include "calls/races/stream_races.h"
#include "kernels/kernel_finding.h"
#include "kernels/mailboxes.h"
#include "kernels/tensor_maps.h"
#include "report/reporter.h"
#include "timeline/blame.h"
#include "timeline/captures.h"
#include "timeline/streams.h"
#include "timeline/suspects.h"

namespace cudaguard {
namespace {

constexpr std::chrono::seconds kBriefWait{3};
constexpr std::chrono::microseconds kPollInterval{100};

enum class Fault { kNone, kBeingReported, kReported };
std::atomic<Fault> fault = Fault::kNone;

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
  const Suspects suspects = SuspectsOfFault();
  const Suspect* prime = PrimeSuspect(suspects);
  if (error == CUDA_ERROR_ASSERT) {
    ++GapCounter(Gap::kDeviceAssert);
    if (ReportFailedAssert()) return;
    Report({Kind::kDeviceAssert, prime != nullptr ? prime->launch.stack : kNoStack}, [&] {
      Finding finding;
      DescribeAssert(AssignBlame(suspects, finding), finding);
      return finding;
    });
    return;
  }
  Report({Kind::kDeviceFault, prime != nullptr ? prime->launch.stack : kNoStack}, [&] {
    Finding finding = DescribeFault(suspects, error, api);
    if (finding.fault->exact && IsRecursive(prime->launch.function)) {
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
  CheckPinnedSources(pending);
  const CUresult result = wait();
  CollectKernelFindings();
  if (result != CUDA_SUCCESS) return result;
  CompleteFinishedFrees();
  FinishAndCheckCanaries(pending);
  SettleKernelFindings();
  SettleStreamRaces();
  return result;
}

CUresult WaitForContext(CUcontext context) {
  return Await(PendingWork(context), [&] {
    const std::optional<CUresult> result = UnlessCapturing([&] {
      const OwnCallScope scope(context);
      return CUDAGUARD_DRIVER(cuCtxSynchronize)();
    });
    return result ? *result : WaitAsAFreeDoes(context);
  });
}

CUresult WaitForStream(CUstream stream) {
  return Await(PendingWork(stream), [&] {
    const OwnCallScope scope;
    return CUDAGUARD_DRIVER(cuStreamSynchronize)(stream);
  });
}

bool WaitBrieflyForContext(CUcontext context) {
  const StreamClock pending = PendingWork(context);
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
  for (CUcontext context : BusyContexts()) {
    if (!HasFaulted() && WaitBrieflyForContext(context)) CheckCanariesOf(context);
  }
  CollectKernelFindings();
  if (!HasFaulted()) CountKernelFindings();
  ReportOverstatedMaps();
}

void NoteResult(CUresult result, const char* api) {
  if (!IsDeviceFault(result)) return;
  if (Fault none = Fault::kNone; fault.compare_exchange_strong(none, Fault::kBeingReported)) {
    const absl::Cleanup done = [] {
      fault = Fault::kReported;
      fault.notify_all();
    };
    ReportFault(result, api);
  }
  // A second thread must not exit before the first has reported.
  fault.wait(Fault::kBeingReported);
}

bool HasFaulted() { return fault != Fault::kNone; }

void ForgetFault() { fault = Fault::kNone; }

}  // namespace cudaguard
