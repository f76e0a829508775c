// A module out of which single kernels can be taken, so that each gets its checks alone.
#pragma once

#include <string>

namespace cudaguard::instrument {

class SeparableModule {
 public:
  virtual ~SeparableModule() = default;

  // Whether that kernel works the same in a module of its own.
  virtual bool CanSeparate(const std::string& kernel) const = 0;
  // An image with one such kernel, and one with all of them. Empty if the module is damaged.
  virtual std::string Only(const std::string& kernel) const = 0;
  virtual std::string All() const = 0;
};

}  // namespace cudaguard::instrument
