// Takes single kernels out of a module, so that each can be compiled and loaded alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cudaguard::instrument {

class SeparablePtx {
 public:
  // Nullopt if its kernels may share a variable or a pointer to a function, or it does not parse.
  static std::optional<SeparablePtx> From(std::string ptx);

  const std::string& whole() const { return ptx_; }
  // Empty if it has no such kernel.
  std::string Only(const std::string& kernel) const;

 private:
  struct Kernel {
    std::string name;
    size_t begin, end;
  };

  std::string ptx_;
  std::vector<Kernel> kernels_;
};

}  // namespace cudaguard::instrument
