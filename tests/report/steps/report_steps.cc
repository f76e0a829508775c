// Takes the steps that its arguments name, in order. CUDA starts with the first that needs it.
#include <cuda.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

namespace {

constexpr size_t kSize = 4096;
char host[2 * kSize];

void Start() {
  static CUcontext context = nullptr;
  if (context == nullptr && (cuInit(0) != 0 || cuCtxCreate(&context, nullptr, 0, 0) != 0))
    std::exit(9);
}

[[gnu::noinline]] CUdeviceptr Allocate() {
  Start();
  CUdeviceptr buffer = 0;
  cuMemAlloc(&buffer, kSize);  // ALLOCATION
  return buffer;
}

[[gnu::noinline]] void ReadTooMuch() {
  const CUdeviceptr buffer = Allocate();
  const CUresult result = cuMemcpyDtoH(host, buffer, kSize + 1000);  // READ
  std::printf("read gave %d\n", result);
  cuMemFree(buffer);
}

[[gnu::noinline]] void WriteTooMuch() {
  const CUdeviceptr buffer = Allocate();
  // One line, three return addresses.
  // clang-format off
  cuMemcpyHtoD(buffer, host, kSize + 1); cuMemcpyHtoD(buffer, host, kSize + 2); cuMemcpyHtoD(buffer, host, kSize + 3);
  // clang-format on
  cuMemFree(buffer);
}

// `sizes` lists how far each copy reaches past the end, as in "4,3000".
[[gnu::noinline]] void Overrun(const std::string& sizes) {
  const CUdeviceptr buffer = Allocate();
  std::istringstream list(sizes);
  for (std::string size; std::getline(list, size, ',');)
    std::printf("overrun gave %d\n", cuMemcpyHtoD(buffer, host, kSize + std::stoi(size)));
}

void ForkAndWait() {
  std::fflush(stdout);
  if (fork() == 0) std::exit(0);
  int status = 0;
  wait(&status);
  std::printf("child gave %d\n", status);
}

// Closes every descriptor from `first` on, and gives all those numbers to a file of its own.
void ReuseDescriptors(int first) {
  constexpr int kEnd = 1000;
  for (int descriptor = first; descriptor < kEnd; ++descriptor) close(descriptor);
  for (int descriptor = first; descriptor < kEnd; ++descriptor)
    open("data", O_WRONLY | O_CREAT, 0600);
}

void FillDisk() {
  const rlimit none = {};
  setrlimit(RLIMIT_FSIZE, &none);
}

void Hang() {
  std::puts("ready");
  std::fflush(stdout);
  pause();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> steps = {
      {"clean", [] { cuMemFree(Allocate()); }},
      {"leak", [] { Allocate(); }},
      {"read", ReadTooMuch},
      {"write", WriteTooMuch},
      {"fork", ForkAndWait},
      {"reuse-stderr", [] { ReuseDescriptors(STDERR_FILENO); }},
      {"reuse-rest", [] { ReuseDescriptors(STDERR_FILENO + 1); }},
      {"fill-disk", FillDisk},
      {"chdir", [] { std::printf("chdir gave %d\n", chdir("/")); }},
      {"nap", [] { sleep(3); }},
      {"hang", Hang},
      {"kill", [] { raise(SIGKILL); }},
      {"fail", [] { std::exit(3); }},
      {"_exit", [] { _exit(0); }},
  };
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    step.starts_with("overrun=") ? Overrun(step.substr(step.find('=') + 1)) : steps.at(step)();
  }
}
