// Which streams are capturing a graph. Waiting for a context would ruin its captures, so the two
// exclude each other here. Thread-safe.
#pragma once

#include <cuda.h>

#include <optional>

#include "absl/functional/function_ref.h"

namespace cudaguard {

// Wrap the driver's calls that begin and end a capture. Streams are given resolved.
CUresult BeginCapture(absl::FunctionRef<CUresult()> begin);
CUresult EndCapture(CUstream stream, absl::FunctionRef<CUresult()> end);

bool AnyCaptureInProgress();

// One memory read while nothing is being captured.
bool IsCapturing(CUstream stream);

// The error that the driver gives an allocation or a free which a capture forbids, or success.
CUresult CheckCaptureAllowsAllocation();

// Runs `wait` while no capture can begin; nullopt if one is under way.
std::optional<CUresult> UnlessCapturing(absl::FunctionRef<CUresult()> wait);

struct CapturedNode {
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
};
// The node that the last call on a capturing stream made.
CapturedNode LastCapturedNode(CUstream stream);

}  // namespace cudaguard
