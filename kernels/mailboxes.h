// Reads the records that kernels leave in pinned host memory, and reports them. Thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "instrument/device/abi.h"

namespace cudaguard {

// `tallies` is the device address of the context's exact counts.
void WatchMailbox(CUcontext context, const instrument::Mailbox& mailbox, uint64_t tallies);

// Reports what is left, with exact counts.
void StopWatchingMailbox(CUcontext context);

// Whether an error has been collected from any kernel.
bool AnyKernelHasFailed();

}  // namespace cudaguard
