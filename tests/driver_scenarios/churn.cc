// Programs that allocate and free faster than slots can be unmapped.
#include <atomic>
#include <initializer_list>

#include "tests/driver_scenarios/scenario.h"

namespace {

constexpr size_t kOddSize = (3 << 20) + 100;

// Correct, with large and small buffers by turns.
void Churn() {
  for (int round = 0; round < 400; ++round) {
    for (const size_t size : {size_t{100}, size_t{300}, kOddSize, kOddSize + 512, 2 * kOddSize}) {
      for (int repeat = 0; repeat < 4; ++repeat) {
        const CUdeviceptr buffer = Allocate(size);
        CHECK(cuMemsetD8(buffer, 0, 100));
        CHECK(cuMemsetD8(buffer + size - 100, 0, 100));
        CHECK(Store(buffer, static_cast<int64_t>(size) - 1));
        CHECK(cuMemFree(buffer));
      }
    }
  }
}

void ExpectAllMemoryFree() {
  size_t free = 0;
  size_t total = 0;
  CHECK(cuMemGetInfo(&free, &total));
  EXPECT(IsAllFree(free, total));
}

}  // namespace

SCENARIO(OnlyChurn) { Churn(); }

SCENARIO(ChurnInSeveralThreads) {
  InThreads(2, [] {
    Churn();
    CHECK(cuCtxSynchronize());
  });
}

// Both sizes start at one address, so the larger one's data lies where the smaller has a canary.
SCENARIO(ChurnWhileAnotherThreadWaits) {
  static std::atomic<bool> taken, done;
  InThreads(2, [] {
    if (taken.exchange(true)) {
      for (const CUdeviceptr own = Allocate(100); !done;) {
        CHECK(Store(own, 0));
        CHECK(cuCtxSynchronize());
      }
      return;
    }
    for (int round = 0; round < 30000; ++round) {
      const size_t size = round % 3 == 0 ? 300 : 100;
      const CUdeviceptr buffer = Allocate(size);
      CHECK(cuMemsetD8(buffer, 0, size));
      CHECK(Store(buffer, 0));
      CHECK(cuMemFree(buffer));
    }
    done = true;
  });
}

SCENARIO(WriteIntoSlackWhileChurning) {
  Churn();
  const CUdeviceptr buffer = Allocate(kOddSize);  // WriteIntoSlackWhileChurning allocation
  Store(buffer, kOddSize);                        // WriteIntoSlackWhileChurning
  CHECK(cuMemFree(buffer));
  Churn();
}

SCENARIO(WriteIntoSlackOfTheLastBuffer) {
  Churn();
  const CUdeviceptr buffer = Allocate(kOddSize);
  Store(buffer, -1);  // WriteIntoSlackOfTheLastBuffer
  CHECK(cuMemFree(buffer));
}

SCENARIO(FaultWhileChurning) {
  Churn();
  const CUdeviceptr buffer = Allocate(5 << 20);  // No slot of just that size is left.
  Load(buffer, 5 << 20);                         // FaultWhileChurning
  cuMemFree(buffer);
  cuCtxSynchronize();
}

SCENARIO(DoubleFreeWhileChurning) {
  Churn();
  const CUdeviceptr buffer = Allocate(100);
  CHECK(cuMemFree(buffer));
  cuMemFree(buffer);  // DoubleFreeWhileChurning
}

SCENARIO(MemoryComesBackAfterChurning) {
  Churn();
  ExpectAllMemoryFree();
  Churn();
  CHECK(cuDevicePrimaryCtxReset(0));
  UseDevice(0);
  ExpectAllMemoryFree();
}
