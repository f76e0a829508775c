// The guard allocator. It places device memory in the best tier it can afford, enters it in the
// shadow table, and holds freed memory back so that late uses are seen. Thread-safe.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "shadow/allocation.h"

namespace cudaguard {

// Sets the address, margins and tier of `allocation`, whose other fields are filled in. It fails
// only where the driver's own allocator does, with that error.
CUresult AllocateDevice(Allocation& allocation);

// Whether that would take pages of its own from the driver, for want of a slot to reuse.
bool NeedsMoreMemory(const Allocation& allocation);

// Whether the program allocates so fast that freed slots stay mapped for reuse.
bool IsChurning();

// The two steps of freeing a device, managed or pinned allocation. It stops counting as live, and
// once no work that uses it can still be running, the quarantine takes over its memory.
void Retire(const Allocation& freed);
void Quarantine(const Allocation& freed, bool context_is_idle);

// Call now and then: gives back the slots that were kept for a program that has calmed down.
void TrimQuarantine();

// Gives back all that the quarantine holds, and returns whether that was anything.
bool EmptyQuarantine();

// What to tell the program in place of the driver's figure. The quarantine counts as free, and what
// guards may yet take does not, so that a plan made by it holds.
uint64_t FreeBytesForProgram(CUdevice device, uint64_t free_bytes);

// Does for our memory what destroying `context` did for the driver's. A later use is a use after
// free.
void ReleaseMemoryOf(CUcontext context);

// Lets a library read up to `bytes` past the end of the allocation at `address` without a fault.
void MakeReadablePast(uint64_t address, uint64_t bytes);

}  // namespace cudaguard
