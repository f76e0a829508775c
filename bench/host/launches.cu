// What a launch costs the host, from one thread and from sixteen.
#include <barrier>
#include <thread>

#include "bench/host/measure.h"
#include "examples/pitched_gemv.h"

__global__ void Count(int* counter) { ++*counter; }

void LaunchAndSynchronise(int launches) {
  const PitchedGemv gemv;
  const auto step = [&] {
    gemv.Launch();
    CHECK(cudaDeviceSynchronize());
  };
  SecondsEach(2000, step);
  const double before = HostBytes(), seconds = SecondsEach(launches, step);
  Print("launch and synchronise", seconds, "s", gemv.IsRight());
  Print("host memory gained over that loop", HostBytes() - before, "bytes");
}

// Each thread has a stream and a counter of its own.
void BackToBack(const char* name, int threads, int launches) {
  std::vector<int> counts(threads);
  std::barrier together(threads + 1);
  std::vector<std::jthread> workers;
  for (int id = 0; id < threads; ++id) {
    workers.emplace_back([&, id] {
      int* counter;
      cudaStream_t stream;
      CHECK(cudaMalloc(&counter, sizeof(int)));
      CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      CHECK(cudaMemsetAsync(counter, 0, sizeof(int), stream));
      Count<<<1, 1, 0, stream>>>(counter);
      together.arrive_and_wait();
      together.arrive_and_wait();
      for (int i = 0; i < launches / threads; ++i) Count<<<1, 1, 0, stream>>>(counter);
      together.arrive_and_wait();
      CHECK(cudaMemcpyAsync(&counts[id], counter, sizeof(int), cudaMemcpyDefault, stream));
    });
  }
  together.arrive_and_wait();
  const double seconds = SecondsEach(1, [&] {
    together.arrive_and_wait();
    together.arrive_and_wait();
  });
  workers.clear();
  const auto complete = std::count(counts.begin(), counts.end(), launches / threads + 1);
  Print(name, seconds / launches, "s", complete);
}

// One thread keeps them all busy, which is the costly case for finding stream races.
void InTurnToStreams(int launches) {
  constexpr int kStreams = 8;
  cudaStream_t streams[kStreams];
  int* counters[kStreams];
  for (int i = 0; i < kStreams; ++i) {
    CHECK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    CHECK(cudaMalloc(&counters[i], sizeof(int)));
    CHECK(cudaMemsetAsync(counters[i], 0, sizeof(int), streams[i]));
  }
  const double seconds = SecondsEach(launches / kStreams, [&] {
    for (int i = 0; i < kStreams; ++i) Count<<<1, 1, 0, streams[i]>>>(counters[i]);
  });
  int count = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&count, counters[0], sizeof(int), cudaMemcpyDefault));
  Print("launches to 8 streams in turn", seconds / kStreams, "s", count == launches / kStreams);
}

int main(int argc, char** argv) {
  const bool quick = HasFlag(argc, argv, "--quick");
  LaunchAndSynchronise(HasFlag(argc, argv, "--soak") ? 6'000'000 : quick ? 20'000 : 200'000);
  BackToBack("launches back to back", 1, quick ? 32'000 : 320'000);
  InTurnToStreams(quick ? 32'000 : 320'000);
  BackToBack("launches from 16 threads", 16, quick ? 32'000 : 320'000);
}
