// Lets the patcher loose on a GPU only once a test there has shown that its code works: wrong
// timing keeps results right and hides bugs.
#pragma once

#include <cstdint>

namespace cudaguard {

// Whether this process is that test.
bool IsTestingPatcher();

// A quick test of the options and the GPU's kind.
bool PatcherMayRun(uint32_t sm);

// The same and the test's answer, for which the first run on a GPU model, driver and build waits a
// second or two. Thread-safe.
bool PatcherWorks(uint32_t sm, int device);

}  // namespace cudaguard
