// The start and end of checking in this process.
#pragma once

#include <cuda.h>

#include "shim/core_interface.h"

namespace cudaguard {

// Starts checking once the driver is initialised. False before that, and in a forked child.
bool EnsureStarted();

void NoteDriverWanted();
void NoteInitFailure(CUresult result);

// Waits for the GPU and reports all there is to find so far, as at exit. Does nothing before the
// start or during a graph capture.
void Checkpoint();

// Returns the status to exit with.
int Finish(int status, Ending ending);

}  // namespace cudaguard
