// Takes single kernels out of a cubin, so that each can be patched and loaded alone.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "instrument/binary/cubin.h"
#include "instrument/binary/separable_module.h"

namespace cudaguard::instrument {

class SeparableCubin : public SeparableModule {
 public:
  // Separates the wanted kernels that use none of the module's variables. There are none if the
  // cubin has something that may tie its kernels together in other ways.
  SeparableCubin(std::shared_ptr<const Cubin> cubin,
                 const std::function<bool(const std::string& kernel)>& is_wanted);

  const Cubin& cubin() const { return *cubin_; }
  size_t count() const { return code_by_kernel_.size(); }

  bool CanSeparate(const std::string& kernel) const override;
  std::string Only(const std::string& kernel) const override;
  std::string All() const override;

 private:
  std::shared_ptr<const Cubin> cubin_;
  std::vector<uint32_t> owners_;
  absl::flat_hash_map<absl::string_view, uint32_t> code_by_kernel_;
};

}  // namespace cudaguard::instrument
