// The path of a launch: inline checks, canaries, the timeline, then the driver.
#pragma once

#include <cuda.h>

#include "absl/functional/function_ref.h"
#include "cupti/launch_tracer.h"

namespace cudaguard {

// `forward` makes the call with these arguments in place of the program's.
using ForwardLaunch = absl::FunctionRef<CUresult(void** parameters, void** extra)>;
CUresult Launch(const LaunchCall& call, ForwardLaunch forward);

CUresult Replay(CUgraphExec graph, CUstream stream, const char* api,
                absl::FunctionRef<CUresult()> forward);

// Records the launches that CUPTI alone sees.
LaunchListener UnhookedLaunchListener();

}  // namespace cudaguard
