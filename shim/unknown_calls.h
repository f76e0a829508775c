// Keeps driver calls that are newer than cudaguard away from checked kernels, whose last parameter
// they would leave out.
#pragma once

#include "absl/strings/string_view.h"

namespace cudaguard {

// For a name that has no hook: whether it needs AdmitUnknownCall.
bool IsUnknownExport(absl::string_view name);

// What to give the program in place of `function`. If that could launch a kernel, later modules get
// no checks; if some have them already, the call fails as one that the driver does not support.
void* AdmitUnknownCall(absl::string_view name, void* function);

}  // namespace cudaguard
