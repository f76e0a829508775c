// Hands out the checked form of an image, from the cache or from the instrumenters.
#pragma once

#include <string>

#include "kernels/modules/cache.h"
#include "kernels/modules/instrumenter.h"

namespace cudaguard {

struct StoredModule {
  const CheckedModule* module;  // Never null, never destroyed.
  std::string cubin;            // Empty if the original is to run, or that of `separable`.
  std::shared_ptr<const instrument::SeparableCubin> separable;
};

const instrument::Cache& SharedCache();
// Part of every key in it.
const std::string& BuildAndDriver();

// Thread-safe.
StoredModule GetCheckedModule(const ModuleRequest& request);
// Whether that would take no compiling.
bool IsStored(const ModuleRequest& request);

}  // namespace cudaguard
