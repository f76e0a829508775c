// Steady allocate-and-free loops, and a million small allocations alive at once.
#include <dlfcn.h>

#include <string>
#include <vector>

#include "bench/host/measure.h"

// From NVML, since under cudaguard cudaMemGetInfo counts the quarantine as free.
double DeviceBytes() {
  static void* const nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  const auto call = [](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(nvml, name))(arguments...);
  };
  char bus[32];
  void* device;
  struct {
    unsigned long long total, free, used;
  } memory;
  CHECK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
  CHECK(call("nvmlInit_v2"));
  CHECK(call("nvmlDeviceGetHandleByPciBusId_v2", bus, &device));
  CHECK(call("nvmlDeviceGetMemoryInfo", device, &memory));
  return memory.used;
}

void Loop(const char* name, size_t bytes, int rounds) {
  const double seconds = WarmSecondsEach(rounds, [bytes] {
    void* block;
    CHECK(cudaMalloc(&block, bytes));
    CHECK(cudaFree(block));
  });
  Print(name, seconds, "s");
}

// Grows `blocks` to `live`, then times replacing some from all over the heap.
void AtScale(std::vector<void*>& blocks, size_t live) {
  while (blocks.size() < live) CHECK(cudaMalloc(&blocks.emplace_back(), 100));
  size_t at = 0;
  const double seconds = WarmSecondsEach(10'000, [&] {
    at = (at + 7919) % live;
    CHECK(cudaFree(blocks[at]));
    CHECK(cudaMalloc(&blocks[at], 100));
  });
  Print(("free and allocate, " + std::to_string(live) + " live").c_str(), seconds, "s");
}

int main(int argc, char** argv) {
  const bool quick = HasFlag(argc, argv, "--quick");
  Loop("allocate and free 1 kB", 1000, quick ? 2000 : 20'000);
  Loop("allocate and free 256 MiB", 256 << 20, quick ? 100 : 1000);
  if (quick) return 0;

  constexpr size_t kMillion = 1'000'000;
  std::vector<void*> blocks(kMillion);
  blocks.clear();  // Its pages are resident before the gauge is read.
  const double host = HostBytes(), device = DeviceBytes();
  AtScale(blocks, kMillion / 10);
  AtScale(blocks, kMillion);
  Print("host memory for each of them", (HostBytes() - host) / kMillion, "bytes");
  Print("device memory for all of them", DeviceBytes() - device, "bytes");
}
