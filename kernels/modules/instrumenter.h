// A way to add checks to kernels. Each in turn is offered those of a module that have none yet.
#pragma once

#include <span>
#include <string>

#include "instrument/binary/image.h"
#include "instrument/binary/image_sources.h"
#include "kernels/modules/checked_module.h"

namespace cudaguard {

struct ModuleRequest {
  const instrument::Image& image;
  instrument::Gpu gpu;
  std::string origin;         // The binary or file that holds the image, if any.
  bool of_library = false;    // One of NVIDIA's.
  int device = 0;             // One of those that it is for.
  bool may_separate = false;  // Whether kernels may be left for ModuleParts.
};

// Thread-safe.
class Instrumenter {
 public:
  virtual ~Instrumenter() = default;

  // A quick test on headers alone. If false, AddChecks would check no kernel.
  virtual bool MayApply(const ModuleRequest& request) const = 0;

  // Whether to keep its results on disk. Those that are come first.
  virtual bool IsSlow() const = 0;

  // `built` is what those before it made of the module; without a cubin, that is nothing. For each
  // kernel that it takes, it says what is covered and how the kernel gets its bounds. For the
  // others it may leave a better reason.
  virtual void AddChecks(const ModuleRequest& request, BuiltModule& built) const = 0;
};

// In the order in which they are tried.
std::span<const Instrumenter* const> Instrumenters();

}  // namespace cudaguard
