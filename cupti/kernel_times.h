// When each kernel ran on the device, from CUPTI's activity records, for `trace=PATH`.
#pragma once

namespace cudaguard {

// `cupti` is the loaded library, whose subscriber we are. Does nothing unless a trace is wanted.
void StartKernelTimes(void* cupti);

// Moves the records so far into the trace.
void FlushKernelTimes();

// Leaves the activity records to the program.
void StopKernelTimes();

}  // namespace cudaguard
