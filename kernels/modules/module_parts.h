// A large module whose kernels get their checks as the program asks for them, so that a cold start
// takes time with what is launched. The module itself is loaded as it is. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "instrument/ptx/separable.h"
#include "kernels/modules/instrumenter.h"
#include "kernels/modules/module_loader.h"

namespace cudaguard {

class ModuleParts : public std::enable_shared_from_this<ModuleParts> {
 public:
  // Null if the module is better checked at once.
  static std::shared_ptr<ModuleParts> For(const ModuleRequest& request, bool is_library);

  ModuleParts(instrument::SeparablePtx ptx, LoadRequest request)
      : ptx_(std::move(ptx)), request_(std::move(request)) {}

  // The CUmodule or CUlibrary that has this kernel with checks; null if there is none.
  void* Holding(const std::string& kernel);
  void Unload();

 private:
  void* Load(const std::string& ptx);

  const instrument::SeparablePtx ptx_;
  const LoadRequest request_;
  Mutex mutex_{LockRank::kModuleParts};
  std::map<std::string, void*> parts_;  // By kernel. The whole is under the empty name.
};

// The owner from which to get that kernel in place of `owner`, as a handle of the same type.
void* OwnerOfKernel(void* owner, const char* kernel);

}  // namespace cudaguard
