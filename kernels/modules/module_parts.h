// A large module whose kernels get their checks as the program asks for them, each in a module of
// its own, so that time and memory go with what is launched. Thread-safe.
#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "instrument/binary/separable_module.h"
#include "kernels/modules/instrumenter.h"

namespace cudaguard {

struct LoadedModule;

class ModuleParts {
 public:
  // Null if the module's PTX is better rewritten at once.
  static std::shared_ptr<ModuleParts> OfPtx(const ModuleRequest& request);

  // `assembler_options` are set for PTX.
  explicit ModuleParts(std::shared_ptr<const instrument::SeparableModule> source,
                       std::optional<std::string> assembler_options = std::nullopt);

  // The CUmodule or CUlibrary that has this kernel in place of `whole`; null if there is none.
  void* Holding(const std::shared_ptr<const LoadedModule>& whole, const std::string& kernel);
  void Unload();

 private:
  void* Load(const std::shared_ptr<const LoadedModule>& whole, const std::string& image);

  const std::shared_ptr<const instrument::SeparableModule> source_;
  const std::optional<std::string> assembler_options_;
  const CUcontext context_;
  Mutex mutex_{LockRank::kModuleParts};
  std::map<std::string, void*> parts_;  // By kernel. The one with all is under the empty name.
};

// The owner from which to get that kernel in place of `owner`, as a handle of the same type.
void* OwnerOfKernel(void* owner, const char* kernel);

// The module that the program loaded, if that CUfunction or CUkernel is in a part of it; else null.
std::shared_ptr<const LoadedModule> WholeModuleOf(void* kernel);

}  // namespace cudaguard
