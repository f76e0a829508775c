// Times a set of typical kernels, and prints a JSON line for each. --quick repeats them less, and
// --first N times their first N launches, which are the ones that cudaguard samples most.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "benchmark.h"

namespace bench {
namespace {

int batches = 7;
int launches_per_batch = 10;
bool warms_up = true;

size_t Checksum(const void* output, size_t bytes) {
  std::vector<char> host(bytes);
  Require(cudaMemcpy(host.data(), output, bytes, cudaMemcpyDeviceToHost));
  return std::hash<std::string_view>()({host.data(), bytes});
}

}  // namespace

void Require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "bench_kernels: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

void Measure(const char* name, const void* output, size_t bytes,
             const std::function<void()>& launch) {
  if (warms_up) launch();
  size_t checksum = warms_up ? Checksum(output, bytes) : 0;
  cudaEvent_t start = nullptr, stop = nullptr;
  Require(cudaEventCreate(&start));
  Require(cudaEventCreate(&stop));
  std::vector<float> milliseconds(batches);
  for (float& elapsed : milliseconds) {
    if (warms_up) launch();  // Keeps the device busy while the timed launches are issued.
    Require(cudaEventRecord(start));
    for (int i = 0; i < launches_per_batch; ++i) launch();
    Require(cudaEventRecord(stop));
    Require(cudaEventSynchronize(stop));
    Require(cudaEventElapsedTime(&elapsed, start, stop));
  }
  if (!warms_up) checksum = Checksum(output, bytes);
  Require(cudaGetLastError());
  Require(cudaEventDestroy(start));
  Require(cudaEventDestroy(stop));
  std::sort(milliseconds.begin(), milliseconds.end());
  std::printf("{\"name\": \"%s\", \"value\": %.9f, \"unit\": \"s\", \"result\": \"%016zx\"}\n",
              name, milliseconds[batches / 2] / 1000.0 / launches_per_batch, checksum);
  std::fflush(stdout);
}

}  // namespace bench

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string_view("--quick")) {
    bench::batches = 1;
    bench::launches_per_batch = 3;
  } else if (argc > 2 && argv[1] == std::string_view("--first")) {
    bench::batches = 1;
    bench::launches_per_batch = std::stoi(argv[2]);
    bench::warms_up = false;
  }
  bench::RunStreaming();
  bench::RunDense();
  bench::RunIrregular();
  bench::RunLibrary();
}
