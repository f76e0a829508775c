// Takes single kernels out of a module, so that each can be compiled and loaded alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "instrument/binary/separable_module.h"

namespace cudaguard::instrument {

class SeparablePtx : public SeparableModule {
 public:
  // Nullopt if its kernels may share a variable or a pointer to a function, or it does not parse.
  static std::optional<SeparablePtx> From(std::string ptx);

  bool CanSeparate(const std::string& kernel) const override;
  std::string Only(const std::string& kernel) const override;
  std::string All() const override { return ptx_; }

 private:
  struct Kernel {
    std::string name;
    size_t begin, end;
  };

  std::string ptx_;
  std::vector<Kernel> kernels_;
};

}  // namespace cudaguard::instrument
