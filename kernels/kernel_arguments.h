// The program's own arguments to a kernel, in either of the two ways that the driver takes them.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "kernels/modules/kernel_registry.h"
#include "timeline/work.h"

namespace cudaguard {

inline constexpr size_t kWord = sizeof(uint64_t);

// It points into the program's arguments.
class KernelArguments {
 public:
  KernelArguments(const Kernel& kernel, void** parameters, void** extra);

  // If not, the driver is left to refuse the launch.
  bool IsWellFormed() const;
  bool is_packed() const { return packed_.has_value(); }
  absl::string_view packed() const { return packed_.value_or(""); }
  void** pointers() const { return pointers_; }

  // At byte `offset` of the packed parameters; 0 if the program left it out.
  uint64_t WordAt(uint32_t offset) const;

  // Fills in the argument hash, and a use for each word that leads to tracked memory, in order.
  void Describe(Work& work) const;

 private:
  absl::string_view BytesOf(size_t parameter) const;

  const Kernel& kernel_;
  void** const pointers_;
  std::optional<absl::string_view> packed_;
};

}  // namespace cudaguard
