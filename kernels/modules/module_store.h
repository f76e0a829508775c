// Hands out the checked form of an image, from the cache or by building it within the time limit.
#pragma once

#include <string>

#include "instrument/binary/image.h"
#include "instrument/binary/image_sources.h"
#include "kernels/modules/checked_module.h"

namespace cudaguard {

struct StoredModule {
  const CheckedModule* module;  // Never null, never destroyed.
  std::string cubin;            // Empty if the original is to run.
};

struct ModuleRequest {
  const instrument::Image& image;
  instrument::Gpu gpu;
  std::string origin;  // The binary or file that holds the image, if any.
};

// Thread-safe.
StoredModule GetCheckedModule(const ModuleRequest& request);

}  // namespace cudaguard
