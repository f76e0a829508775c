// Patches the machine code of the kernels that have no checks yet.
#pragma once

#include "kernels/modules/instrumenter.h"

namespace cudaguard {

class MachineCodeInstrumenter : public Instrumenter {
 public:
  bool MayApply(const ModuleRequest& request) const override;
  bool IsSlow() const override { return false; }
  void AddChecks(const ModuleRequest& request, BuiltModule& built) const override;
};

}  // namespace cudaguard
