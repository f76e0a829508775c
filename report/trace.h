// The timeline for `trace=PATH`, in the Trace Event format that Perfetto opens. Thread-safe.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "report/finding.h"

namespace cudaguard {

// Ask first, so that an untraced run does not pay for names.
bool IsTracing();

// The timeline's clock, in nanoseconds.
uint64_t TraceClock();

// The calling thread launches a kernel now. `launch.stack` is not used.
void TraceLaunch(const LaunchInfo& launch);

// A kernel ran on the device; shown on its stream's own track.
void TraceKernelRun(absl::string_view kernel, uint32_t stream_id, uint64_t start, uint64_t end);

// Spans a library call on the calling thread. Costs one test when not tracing.
class TracedCall {
 public:
  explicit TracedCall(const char* api) : api_(api), start_(IsTracing() ? TraceClock() : 0) {}
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  ~TracedCall();

 private:
  const char* api_;
  uint64_t start_;
};

// For the reporter. StartTrace returns 0 or an errno value.
int StartTrace(const std::string& path, absl::string_view process_name);
void TraceFinding(const Finding& finding);
void FlushTrace();
void ForgetTraceAfterFork();

}  // namespace cudaguard
