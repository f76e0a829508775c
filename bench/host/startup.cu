// The least that a CUDA program does; bench/run.py times the whole process.
#include "bench/host/measure.h"
#include "examples/pitched_gemv.h"

int main() {
  const PitchedGemv gemv;
  gemv.Launch();
  const bool right = gemv.IsRight();
  Print("host memory", HostBytes(), "bytes", right);
  size_t free = 0, total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  Print("device memory", total - free, "bytes", right);
}
