#include "blas/checks/pointer_arrays.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "absl/cleanup/cleanup.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard::blas {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr Clock::duration kMostSaved = 50ms;
constexpr Clock::duration kForNewSite = 20ms;
constexpr Clock::duration kLeastUseful = 1ms;
constexpr int kShareOfRunningTime = 50;             // One part in this many.
constexpr Clock::duration kToJudgePointer = 100ns;  // Roughly what the caller will spend on each.

class Allowance {
 public:
  // How long this call may take; 0 if it should not try.
  Clock::duration Grant(StackId site) {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    saved_ = std::min(kMostSaved, saved_ + (now - updated_) / kShareOfRunningTime);
    updated_ = now;
    if (sites_.insert(site).second) return std::max(saved_, kForNewSite);
    return saved_ >= kLeastUseful ? saved_ : 0ms;
  }

  void Spend(Clock::duration time) {
    const std::lock_guard lock(mutex_);
    saved_ -= time;
  }

 private:
  Mutex mutex_{LockRank::kLeaf};
  Clock::duration saved_ = kMostSaved;
  Clock::time_point updated_ = Clock::now();
  std::unordered_set<StackId> sites_;
};

// An event, unlike a query of the stream, also waits for what the legacy stream orders before it.
bool WaitFor(CUstream stream, Clock::time_point deadline) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUevent event = nullptr;
  if (CUDAGUARD_DRIVER(cuStreamIsCapturing)(stream, &capture) != CUDA_SUCCESS ||
      capture != CU_STREAM_CAPTURE_STATUS_NONE ||
      CUDAGUARD_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    return false;
  }
  const absl::Cleanup destroy = [event] { CUDAGUARD_DRIVER(cuEventDestroy)(event); };
  if (CUDAGUARD_DRIVER(cuEventRecord)(event, stream) != CUDA_SUCCESS) return false;
  while (true) {
    const CUresult state = CUDAGUARD_DRIVER(cuEventQuery)(event);
    if (state != CUDA_ERROR_NOT_READY) return state == CUDA_SUCCESS;
    if (Clock::now() >= deadline) return false;
    std::this_thread::yield();
  }
}

}  // namespace

std::vector<std::vector<uint64_t>> ReadPointerArrays(std::span<const Operand> arrays,
                                                     CUstream stream, StackId site) {
  auto& allowance = Immortal<Allowance>();
  const Clock::duration granted = allowance.Grant(site);
  Clock::duration judging = 0ms;
  for (const Operand& array : arrays) judging += array.batch.value * kToJudgePointer;
  if (judging >= granted) return {};

  const Clock::time_point start = Clock::now();
  const absl::Cleanup pay = [&] { allowance.Spend(Clock::now() - start + judging); };
  const OwnCallScope scope;
  if (!WaitFor(stream, start + granted)) return {};
  std::vector<std::vector<uint64_t>> pointers;
  std::vector<Transfer> transfers;
  for (const Operand& array : arrays) {
    std::vector<uint64_t>& values = pointers.emplace_back(array.batch.value);
    transfers.push_back({array.address, values.data(), values.size() * sizeof(uint64_t)});
  }
  if (Download(CurrentContext(), transfers) != CUDA_SUCCESS) return {};
  return pointers;
}

}  // namespace cudaguard::blas
