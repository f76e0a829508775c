// Turns code addresses into places that keep their meaning after a library is unloaded.
// Thread-safe.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/frame.h"

namespace cudaguard {

struct CodePlace {
  uint64_t module = 0;  // Its number; 0 for code that was generated at run time.
  uint64_t offset = 0;  // For such code, its address.
};

// The places of `addresses`, which must be on the calling thread's stack.
std::vector<CodePlace> LocateCode(std::span<void* const> addresses);

// A frame with only its module, offset and build id.
Frame UnnamedFrame(CodePlace place);

struct ModuleCounts {
  uint64_t loaded = 0;
  uint64_t unloaded = 0;  // Grows before an address can come to mean other code.
};

// Since the process began. Cheap.
ModuleCounts CountModules();

}  // namespace cudaguard
