#include "calls/poison.h"

#include "base/driver/driver.h"
#include "base/options.h"

namespace cudaguard {

void Poison(uint64_t address, uint64_t size, CUstream stream) {
  // A NaN in floats of every width, and a huge index.
  constexpr uint32_t kPattern = 0x7ff5'7ffa;
  if (!GetOptions().poison) return;
  const OwnCallScope scope;
  CUstream own = nullptr;
  if (stream == nullptr &&
      CUDAGUARD_DRIVER(cuStreamCreate)(&own, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
    return;
  CUDAGUARD_DRIVER(cuMemsetD32Async)
  (address, kPattern, size / sizeof(kPattern), own != nullptr ? own : stream);
  if (own == nullptr) return;
  CUDAGUARD_DRIVER(cuStreamSynchronize)(own);
  CUDAGUARD_DRIVER(cuStreamDestroy)(own);
}

}  // namespace cudaguard
