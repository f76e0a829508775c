// Tells by its name whether a driver function may be given a kernel's arguments. Also used by the
// preloaded library, so it needs no other.
#pragma once

#include <cstring>

namespace cudaguard {

inline bool MayTakeKernelArguments(const char* name) {
  if (std::strncmp(name, "cu", 2) != 0 || name[2] < 'A' || name[2] > 'Z') return false;
  const auto has = [&](const char* part) { return std::strstr(name, part) != nullptr; };
  return std::strncmp(name, "cuLaunch", 8) == 0 || has("AddNode") || has("AddKernelNode") ||
         has("KernelNodeSetParams") || has("GraphNodeSetParams") || has("ExecNodeSetParams");
}

}  // namespace cudaguard
