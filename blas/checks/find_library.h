#pragma once

#include "blas/library.h"

namespace cudaguard::blas {

// The library that defines `function`. It stays loaded from now on.
Library LibraryOf(const void* function);

}  // namespace cudaguard::blas
