// Finds real functions and the core. Everything here works before constructors have run.
#pragma once

#include "shim/core_interface.h"

namespace cudaguard::preload {

// The next dlsym after ours. Callers that pass RTLD_DEFAULT or RTLD_NEXT search from this library.
using Dlsym = void* (*)(void* handle, const char* name);
Dlsym NextDlsym();

// The definition that our export of `name` hides, also in a library opened with RTLD_LOCAL.
void* FindReal(const char* name, const char* version);

// Loads it if need be. Ends the process if it cannot.
const CoreInterface& Core();
const CoreInterface* CoreIfLoaded();

[[noreturn]] void Die(const char* what, const char* detail);

}  // namespace cudaguard::preload
