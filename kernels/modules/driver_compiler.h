// The assembler and linker that come with the driver, so their output always suits it.
#pragma once

#include <atomic>
#include <string>
#include <vector>

namespace cudaguard {

struct Compiled {
  std::string cubin;  // Empty on failure.
  std::string error;  // The first line of the diagnosis.
};

bool HasDriverAssembler();

// `options` are those of ptxas. Needs no context, and gives up soon after `cancelled` is set.
Compiled Assemble(const std::string& ptx, const std::vector<std::string>& options,
                  const std::atomic<bool>& cancelled);

// Links relocatable cubins, host objects and libraries for the current context's GPU.
Compiled Link(std::vector<std::string> inputs);

}  // namespace cudaguard
