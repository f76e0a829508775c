#pragma once

#include <cupti.h>

#include "base/loader.h"

// `function` from a CUPTI that was loaded at run time, typed by cupti.h.
#define CUDAGUARD_CUPTI(library, function) \
  reinterpret_cast<decltype(&(function))>(RealDlsym(library, #function))
