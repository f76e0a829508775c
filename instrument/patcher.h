// Adds checks to the machine code of a cubin. Pure: no driver calls, no files.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "instrument/binary/cubin.h"
#include "instrument/device/kernel_layout.h"
#include "instrument/sass/instruction_set.h"
#include "instrument/sass/shortage.h"

namespace cudaguard::instrument {

// Whether we know the instruction set of that compute capability.
constexpr bool CanPatch(uint32_t sm) { return sass::FindInstructionSet(sm) != nullptr; }

struct PatchOptions {
  // Called from several threads. Null selects all.
  std::function<bool(const std::string& mangled_name)> wants_kernel;
  std::function<sass::Shortage(const std::string& mangled_name)> shortage_of;  // May be null.
};

struct PatchedModule {
  std::string error;  // Empty on success; else why the module must run unchanged.
  std::string cubin;
  std::vector<KernelLayout> kernels;  // Those that were wanted.
};

PatchedModule Patch(const Cubin& cubin, const PatchOptions& options);

}  // namespace cudaguard::instrument
