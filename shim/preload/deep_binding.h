// A library opened with RTLD_DEEPBIND finds libc's dlsym and the driver before it finds us. Its
// calls would meet our pointers and kernels with no hook in between, so they are bound anew.
#pragma once

namespace cudaguard::preload {

// Call before such a dlopen.
void ExpectDeeplyBoundLibrary();
// Call before each dlsym, by which the program will enter the library.
void RebindDeeplyBoundLibraries();

}  // namespace cudaguard::preload
