// Threads, child processes, resets, and the ways a process can end.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/gpu/scenarios/scenario.h"

constexpr int kCount = 100;

int ExitStatus(pid_t child) {
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

BUGGY(OneBadThreadOfSixteen, "out-of-bounds-write") {
  std::vector<std::jthread> threads;
  for (int id = 0; id < 16; ++id) {
    threads.emplace_back([id] {
      for (int round = 0; round < 20; ++round) {
        int *data = Zeroed<int>(kCount), got = -1;
        const cudaStream_t stream = cudaStreamPerThread;
        Fill<<<1, kCount, 0, stream>>>(data, -1);
        Fill<<<1, kCount + (bug && id == 5 && round == 9), 0, stream>>>(data, id);  // BUG
        CHECK(cudaMemcpyAsync(&got, data, sizeof got, cudaMemcpyDefault, stream));
        CHECK(cudaStreamSynchronize(stream));
        REQUIRE(got == id);
        CHECK(cudaFree(data));
      }
    });
  }
}

BUGGY(ExitFromAnotherThread, "out-of-bounds-write", ALONE) {
  Fill<<<1, kCount + bug>>>(Zeroed<int>(kCount), 1);  // BUG
  std::thread([] { std::exit(0); }).join();
}

BUGGY(ExitWithoutHandlers, "out-of-bounds-write", ALONE) {
  Fill<<<1, kCount + bug>>>(Zeroed<int>(kCount), 1);  // BUG
  _exit(0);
}

CORRECT(ExitWhileOtherThreadsLaunch, ALONE) {
  int* data = nullptr;
  for (int i = 0; i < 4; ++i) {
    std::thread([own = data = Zeroed<int>(kCount)] {
      while (true) Fill<<<1, kCount, 0, cudaStreamPerThread>>>(own, 1);
    }).detach();
  }
  while (ValueAt(data) == 0) continue;
  _exit(0);
}

__global__ void Serve(volatile int* stop) {
  while (*stop == 0) __nanosleep(1000);
}

CORRECT(ExitWhileAKernelRunsForEver, ALONE) { Serve<<<1, 1, 0, NewStream()>>>(Zeroed<int>(1)); }

// Nothing the checker does in these calls may wait for the whole device.
CORRECT(WorkBesideAPersistentKernel, ALONE) {
  const cudaStream_t server = NewStream(), client = NewStream();
  int *stop = Zeroed<int>(1), *data = Zeroed<int>(kCount), *more, *pooled;
  Fill<<<1, kCount>>>(data, 0);
  CHECK(cudaDeviceSynchronize());
  Serve<<<1, 1, 0, server>>>(stop);
  CHECK(cudaMalloc(&more, kCount * sizeof(int)));
  CHECK(cudaMallocAsync(&pooled, kCount * sizeof(int), client));
  for (int* buffer : {data, more, pooled}) Fill<<<1, kCount, 0, client>>>(buffer, 1);
  CHECK(cudaFreeAsync(pooled, client));
  CHECK(cudaStreamSynchronize(client));
  Fill<<<1, 1, 0, client>>>(stop, 1);
  EXPECT(ValueAt(more) == 1);
}

CORRECT(WorkBesideAPersistentKernelWithoutInlineChecks, "inline=0") {
  WorkBesideAPersistentKernel();
}

SCENARIO(CrashWithoutASynchronisation) {
  Fill<<<1, kCount + bug>>>(Zeroed<int>(kCount), 1);  // BUG
  if (bug) raise(SIGSEGV);
}

SCENARIO(FailureOfItsOwn) {
  CHECK(cudaMemset(Zeroed<char>(8), 0, 8 + bug));
  std::exit(3 * bug);
}

CORRECT(FreesInExitHandlers, ALONE) {
  static int* before_cuda;
  std::atexit([] { cudaFree(before_cuda); });
  before_cuda = Zeroed<int>(kCount);
  static int* after_cuda = Zeroed<int>(kCount);
  std::atexit([] {
    Fill<<<1, kCount>>>(after_cuda, 1);
    cudaFree(after_cuda);
  });
}

// A child forked after a finding has none of its own.
BUGGY(ForkAndSpawnAfterCudaStarted, "out-of-bounds-write") {
  int* data = Zeroed<int>(kCount);
  Fill<<<1, kCount + bug>>>(data, 1);  // BUG
  CHECK(cudaDeviceSynchronize());
  for (bool handlers : {true, false}) {
    const pid_t child = fork();
    if (child == 0) handlers ? std::exit(0) : _exit(0);
    REQUIRE(ExitStatus(child) == 0);
  }
  REQUIRE(std::system("true") == 0);
  Fill<<<1, kCount>>>(data, 2);
  REQUIRE(ValueAt(data) == 2);
}

SCENARIO(ExecAfterCudaStarted) {
  CHECK(cudaFree(Zeroed<int>(kCount)));
  execl("/proc/self/exe", "again", "ExitWithoutHandlers", bug ? nullptr : "fixed", nullptr);
}

BUGGY(ChecksGoOnAfterAReset, "out-of-bounds-write|use-after-free") {
  int* stale = Zeroed<int>(kCount);
  Fill<<<1, kCount + bug>>>(stale, 1);  // BUG
  CHECK(cudaDeviceReset());
  int* data = Zeroed<int>(kCount);
  Fill<<<1, kCount + bug>>>(data, 2);          // BUG
  if (bug) cudaMemset(stale, 0, sizeof(int));  // BUG
  REQUIRE(ValueAt(data) == 2);
}

CORRECT(HostCallbacksRun) {
  const cudaStream_t stream = NewStream();
  int *pinned, *data = Zeroed<int>(1);
  CHECK(cudaMallocHost(&pinned, sizeof(int)));
  *pinned = 0;
  for (int i = 0; i < 20; ++i) {
    CHECK(cudaLaunchHostFunc(
        stream, [](void* n) { ++*static_cast<int*>(n); }, pinned));
    Add<<<1, 1, 0, stream>>>(pinned, data);
  }
  EXPECT(ValueAt(data) == 210);
}

// The exporter is the child, so that the importer's findings set the exit status.
BUGGY(OverrunOfImportedMemory, "out-of-bounds-write", ALONE) {
  int handles[2], done[2];
  REQUIRE(pipe(handles) == 0 && pipe(done) == 0);
  cudaIpcMemHandle_t shared[2];
  const pid_t exporter = fork();
  if (exporter == 0) {
    close(done[1]);
    int *small = Zeroed<int>(kCount), *large = Zeroed<int>(1 << 20);
    REQUIRE(cudaIpcGetMemHandle(&shared[0], small) == cudaSuccess);
    REQUIRE(cudaIpcGetMemHandle(&shared[1], large) == cudaSuccess);
    REQUIRE(write(handles[1], shared, sizeof shared) == sizeof shared);
    REQUIRE(read(done[0], shared, 1) == 0);
    REQUIRE(ValueAt(small + kCount - 1) == 5 && ValueAt(large + (1 << 20) - 1) == 6);
    REQUIRE(cudaFree(small) == cudaSuccess);
    std::exit(0);
  }
  close(handles[1]);
  REQUIRE(read(handles[0], shared, sizeof shared) == sizeof shared);
  void *small, *large;
  REQUIRE(cudaIpcOpenMemHandle(&small, shared[0], cudaIpcMemLazyEnablePeerAccess) == cudaSuccess);
  REQUIRE(cudaIpcOpenMemHandle(&large, shared[1], cudaIpcMemLazyEnablePeerAccess) == cudaSuccess);
  Fill<<<1, kCount>>>(static_cast<int*>(small), 5);
  Fill<<<1024 + bug, 1024>>>(static_cast<int*>(large), 6);  // BUG
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaIpcCloseMemHandle(small));
  CHECK(cudaIpcCloseMemHandle(large));
  close(done[1]);
  REQUIRE(ExitStatus(exporter) == 0);
}

BUGGY(ImportedMemoryFromTheNativeAllocator, "out-of-bounds-write", "allocator=native") {
  OverrunOfImportedMemory();  // BUG
}
