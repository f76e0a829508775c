// Checks kernels by rewriting their PTX and compiling it anew, within the time limit.
#pragma once

#include "kernels/modules/instrumenter.h"

namespace cudaguard {

// It replaces the whole module, so it must come first.
class PtxInstrumenter : public Instrumenter {
 public:
  bool MayApply(const ModuleRequest& request) const override;
  bool IsSlow() const override { return true; }
  void AddChecks(const ModuleRequest& request, BuiltModule& built) const override;
};

}  // namespace cudaguard
