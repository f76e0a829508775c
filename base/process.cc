#include "base/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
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
