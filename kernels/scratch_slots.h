// Small pieces of device memory in which a launch leaves notes. They are used in turn, so one lasts
// until many more have been taken. Thread-safe.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "kernels/context_runtime.h"

namespace cudaguard {

// Its memory goes with the context.
template <uint32_t kBytes, uint32_t kCount>
class ScratchSlots : public ContextPart {
 public:
  explicit ScratchSlots(ContextState& context)
      : base_(context.Part<ContextRuntime>().Allocate(uint64_t{kBytes} * kCount)) {}

  // Returns the number of a slot that is zero for later work in `stream`; 0 if there is none.
  uint32_t Take(CUstream stream) {
    const uint32_t number = ++taken_;
    const OwnCallScope scope;
    const uint64_t address = AddressOf(number);
    return address != 0 && CUDAGUARD_DRIVER(cuMemsetD32Async)(address, 0, kBytes / 4, stream) ==
                               CUDA_SUCCESS
               ? number
               : 0;
  }

  // 0 once the slot is soon to be used again.
  uint64_t AddressOf(uint32_t number) const {
    const bool is_valid = base_ != 0 && number != 0 && taken_ - number < kCount / 2;
    return is_valid ? base_ + uint64_t{number % kCount} * kBytes : 0;
  }

 private:
  const uint64_t base_;
  std::atomic<uint32_t> taken_ = 0;
};

}  // namespace cudaguard
