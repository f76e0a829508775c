// Stream-ordered allocations. They stay in the driver's pools; we keep their bounds, and their
// last use in each stream, to find a cudaFreeAsync that is not ordered after one. Thread-safe.
#pragma once

#include <cuda.h>

#include <vector>

#include "absl/functional/function_ref.h"
#include "calls/frees.h"
#include "timeline/launch_record.h"
#include "timeline/stream_order.h"

namespace cudaguard {

void TrackStreamOrdered(uint64_t address, uint64_t size, const char* api, CUstream stream);

// For a live allocation of that kind.
CUresult FreeStreamOrdered(const FreeCall& call, StackId stack,
                           absl::FunctionRef<CUresult()> forward);

// Call when a pool may have given its addresses back, as anything can be mapped there next.
void ForgetFreedStreamOrdered();

struct StreamOrderedUse {
  Sequence allocation = 0;
  const char* api = "";
  StackId stack = kNoStack;
  uint32_t thread = 0;
  CUfunction function = nullptr;  // Set if only the kernel's code can tell whether it is a use.
  uint32_t parameter_offset = 0;
  StreamPoint point{};
};

// The stream-ordered allocations that one piece of work uses. Free when there are none.
class StreamOrderedUses {
 public:
  StreamOrderedUses() = default;
  explicit StreamOrderedUses(const LaunchRecord& launch);

  // For a copy or memset that the calling thread is making.
  void Add(const Allocation& allocation, const char* api);
  void Commit(StreamPoint point) const;

 private:
  std::vector<StreamOrderedUse> uses_;
};

}  // namespace cudaguard
