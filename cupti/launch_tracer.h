// Launches that reach the driver past our hooks, as those of a library opened with RTLD_DEEPBIND
// do, seen through CUPTI's callbacks. CUPTI allows one subscriber, so we step aside for any other.
#pragma once

#include <cuda.h>

#include "base/launch_shape.h"

namespace cudaguard {

// Marks the calling thread as inside one of our hooks, whose own driver calls need no tracing.
class InsideHook {
 public:
  InsideHook() { active_ = true; }
  ~InsideHook() { active_ = false; }
  InsideHook(const InsideHook&) = delete;
  InsideHook& operator=(const InsideHook&) = delete;

  static bool Active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
};

// One of the driver's launch calls, decoded.
struct LaunchCall {
  const char* api = "";
  CUfunction function = nullptr;
  LaunchShape shape;
  CUstream stream = nullptr;  // Resolved.
  void** parameters = nullptr;
  void** extra = nullptr;
  bool records_event = false;
  bool may_overlap = false;  // With the launch before it, or with whatever waits for its event.
  bool is_device_updatable = false;
};

LaunchCall DecodeLaunch(const char* api, const CUlaunchConfig& config, CUstream stream,
                        CUfunction function, void** parameters, void** extra);

struct LaunchListener {
  void (*before)(const LaunchCall& call);
  void (*after)(CUresult result);
};

// Does nothing if CUPTI is missing, taken or wanted by the program.
void StartCupti(LaunchListener listener);

// The program is about to call `function`, one of CUPTI's.
void YieldCupti(void* function);

}  // namespace cudaguard
