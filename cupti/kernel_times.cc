#include "cupti/kernel_times.h"

#include <atomic>
#include <cstdlib>

#include "cupti/function.h"
#include "report/trace.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
// The other kind would run kernels one at a time, and hang those that wait for each other.
constexpr CUpti_ActivityKind kKind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;

std::atomic<void*> library{nullptr};
decltype(&cuptiActivityGetNextRecord) next_record = nullptr;
uint64_t clock_offset = 0;  // From CUPTI's clock to the trace's.

void CUPTIAPI GiveBuffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::calloc(kBufferBytes, 1));
  *size = kBufferBytes;
  *most_records = 0;
}

void CUPTIAPI TakeBuffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                         size_t /*size*/, size_t filled) {
  for (CUpti_Activity* record = nullptr; next_record(buffer, filled, &record) == CUPTI_SUCCESS;) {
    if (record->kind != kKind) continue;
    // Later versions of the record only add fields.
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    if (kernel.start == 0 || kernel.end < kernel.start) continue;  // Unfinished, or after a fault.
    TraceKernelRun(Demangle(kernel.name != nullptr ? kernel.name : ""), kernel.streamId,
                   kernel.start + clock_offset, kernel.end + clock_offset);
  }
  std::free(buffer);
}

}  // namespace

void StartKernelTimes(void* cupti) {
  if (!IsTracing()) return;
  next_record = CUDAGUARD_CUPTI(cupti, cuptiActivityGetNextRecord);
  uint64_t now = 0;
  if (next_record == nullptr || CUDAGUARD_CUPTI(cupti, cuptiGetTimestamp)(&now) != CUPTI_SUCCESS)
    return;
  clock_offset = TraceClock() - now;
  if (CUDAGUARD_CUPTI(cupti, cuptiActivityRegisterCallbacks)(GiveBuffer, TakeBuffer) ==
          CUPTI_SUCCESS &&
      CUDAGUARD_CUPTI(cupti, cuptiActivityEnable)(kKind) == CUPTI_SUCCESS) {
    library = cupti;
  }
}

void FlushKernelTimes() {
  if (void* cupti = library)
    CUDAGUARD_CUPTI(cupti, cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void StopKernelTimes() {
  FlushKernelTimes();
  if (void* cupti = library.exchange(nullptr)) CUDAGUARD_CUPTI(cupti, cuptiActivityDisable)(kKind);
}

}  // namespace cudaguard
