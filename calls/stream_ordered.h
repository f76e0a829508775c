// Stream-ordered allocations. They stay in the driver's pools; we keep their bounds, and their
// last use in each stream, to find a cudaFreeAsync that is not ordered after one. Thread-safe.
#pragma once

#include <cuda.h>

#include "absl/functional/function_ref.h"
#include "base/driver/context_state.h"
#include "calls/frees.h"
#include "timeline/stream_order.h"
#include "timeline/work.h"

namespace cudaguard {

// A multiple of the driver's rounding, so that it adds just this to a pool's figures.
inline constexpr uint64_t kStreamOrderedRedzone = 512;

// Another process would take a redzone for part of what it imports, so such pools have none.
// Without `pool`, it asks about the current device's.
void NotePool(CUmemoryPool pool, bool is_shareable);
bool IsShareable(CUmemoryPool pool = nullptr);

// What redzones add to the bytes in use of `pool`, now or when the most were live.
uint64_t RedzoneBytesIn(CUmemoryPool pool, bool at_peak);

void TrackStreamOrdered(uint64_t address, uint64_t size, uint64_t redzone, const char* api,
                        CUstream stream);

// For a live allocation of that kind.
CUresult FreeStreamOrdered(const FreeCall& call, StackId stack,
                           absl::FunctionRef<CUresult()> forward);

// Call when a pool may have given its addresses back, as anything can be mapped there next.
void ForgetFreedStreamOrdered();

// Call for work that the driver has accepted. One memory read while there are no such allocations.
void NoteStreamOrderedUses(const Work& work, ContextState& context, StreamPoint point);
bool AnyStreamOrderedMemory();

}  // namespace cudaguard
