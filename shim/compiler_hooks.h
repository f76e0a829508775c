// Switches on line information in NVRTC and nvJitLink. It leaves the machine code as it is, and
// makes the cubin carry the PTX from which checks are added when it is loaded.
#pragma once

#include "absl/strings/string_view.h"

namespace cudaguard {

// The hook for `name` if compiler_exports.inc lists it, else null.
void* WrapCompiler(absl::string_view name, void* real);

}  // namespace cudaguard
