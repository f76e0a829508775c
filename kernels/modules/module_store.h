// Hands out the checked form of an image, from the cache or from the instrumenters.
#pragma once

#include <string>

#include "kernels/modules/instrumenter.h"

namespace cudaguard {

struct StoredModule {
  const CheckedModule* module;  // Never null, never destroyed.
  std::string cubin;            // Empty if the original is to run.
};

// Thread-safe.
StoredModule GetCheckedModule(const ModuleRequest& request);

}  // namespace cudaguard
