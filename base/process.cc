#include "base/process.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "absl/strings/numbers.h"

namespace cudaguard {

std::optional<int> Rank() {
  // Innermost launcher first: torchrun may run under mpirun, and either under Slurm.
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                           "MV2_COMM_WORLD_RANK", "SLURM_PROCID"}) {
    const char* text = std::getenv(name);
    int rank = 0;
    if (text != nullptr && absl::SimpleAtoi(text, &rank) && rank >= 0) return rank;
  }
  return std::nullopt;
}

uint64_t AddressSpaceLimit() {
  rlimit addresses{RLIM_INFINITY}, data{RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  getrlimit(RLIMIT_DATA, &data);
  return std::min(addresses.rlim_cur, data.rlim_cur);
}

static const char* const* hidden_environment = nullptr;

void SetHiddenEnvironment(const char* const* entries) { hidden_environment = entries; }

const char* OwnVariable(const char* name) {
  if (const char* value = std::getenv(name)) return value;
  const size_t length = std::strlen(name);
  for (auto entry = hidden_environment; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
      return *entry + length + 1;
  }
  return nullptr;
}

bool IsBeingDebugged() {
  std::FILE* status = std::fopen("/proc/self/status", "re");
  if (status == nullptr) return false;
  int tracer = 0;
  char line[256];
  while (std::fgets(line, sizeof line, status) != nullptr) {
    if (std::sscanf(line, "TracerPid: %d", &tracer) == 1) break;
  }
  std::fclose(status);
  return tracer != 0;
}

void ExitNow(int status) {
  std::signal(SIGPIPE, SIG_IGN);
  std::fflush(stdout);
  syscall(SYS_exit_group, status);
  __builtin_unreachable();
}

void ExitWithUsageError(absl::string_view message) {
  std::signal(SIGPIPE, SIG_IGN);
  dprintf(STDERR_FILENO, "cudaguard: %s\n", std::string(message).c_str());
  ExitNow(kUsageStatus);
}

}  // namespace cudaguard
