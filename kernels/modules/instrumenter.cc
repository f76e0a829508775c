#include "kernels/modules/instrumenter.h"

#include "base/immortal.h"
#include "kernels/modules/machine_code_instrumenter.h"
#include "kernels/modules/ptx_instrumenter.h"

namespace cudaguard {

std::span<const Instrumenter* const> Instrumenters() {
  static const Instrumenter* const kInOrder[] = {&Immortal<PtxInstrumenter>(),
                                                 &Immortal<MachineCodeInstrumenter>()};
  return kInOrder;
}

}  // namespace cudaguard
