// The ways a process ends, forks and shares memory. Most leave a write into slack to be found.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/driver_scenarios/scenario.h"

static void Overrun() { Store(Allocate(100), 100); }

static int StatusOf(pid_t child) {
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

SCENARIO(OneCleanLaunch) { CHECK(Store(Allocate(100), 0)); }

SCENARIO(UnderscoreExit) {
  Overrun();
  _exit(0);
}

SCENARIO(QuickExit) {
  Overrun();
  std::quick_exit(0);
}

SCENARIO(ExitFromAThread) {
  Overrun();
  std::thread([] { std::exit(0); }).join();
}

SCENARIO(OwnFailure) {
  Overrun();
  std::printf("buffered output");
  std::exit(3);
}

SCENARIO(Abort) {
  Overrun();
  std::abort();
}

SCENARIO(Exec) {
  Overrun();
  execlp("echo", "echo", "replaced", nullptr);
}

SCENARIO(ForkedChildKeepsItsStatus) {
  Overrun();
  CHECK(cuCtxSynchronize());
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  EXPECT(StatusOf(child) == 0);
}

SCENARIO(Importer) {
  CUipcMemHandle handle;
  CUdeviceptr buffer = 0;
  CUdeviceptr again = 0;
  EXPECT(read(STDIN_FILENO, &handle, sizeof handle) == sizeof handle);
  CHECK(cuIpcOpenMemHandle(&buffer, handle, 0));
  CHECK(cuIpcOpenMemHandle(&again, handle, 0));
  EXPECT(again == buffer);
  CHECK(cuIpcCloseMemHandle(buffer));
  CHECK(cuMemsetD8(buffer, 9, 100));
  cuMemsetD8(buffer, 9, 101);  // Exporter
  CHECK(cuIpcCloseMemHandle(buffer));
}

SCENARIO(Exporter) {
  Allocate(100);
  const CUdeviceptr buffer = Allocate(100);
  CUipcMemHandle handle;
  CHECK(cuIpcGetMemHandle(&handle, buffer));
  int ends[2];
  EXPECT(pipe(ends) == 0 && write(ends[1], &handle, sizeof handle) == sizeof handle);
  const pid_t child = fork();
  if (child == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO)
    execl("/proc/self/exe", "importer", "Importer", nullptr);
  EXPECT(StatusOf(child) == 86);
  char got = 0;
  CHECK(cuMemcpyDtoH(&got, buffer + 99, 1));
  EXPECT(got == 9);
}

SCENARIO(LeakAtUnderscoreExit) {
  Allocate(100);
  _exit(0);
}

SCENARIO(LookUpOfAnUnknownLaunchCall) {
  const auto launch = reinterpret_cast<CUresult (*)()>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchOfTomorrow"));
  CHECK(launch());
  CHECK(Store(Allocate(100), 0));
}
