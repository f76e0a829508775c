// The core's entry point: picks the hook for each function that the preload takes over.
#include <cstdio>

#include "absl/strings/match.h"
#include "base/options.h"
#include "base/process.h"
#include "cupti/launch_tracer.h"
#include "report/output.h"
#include "shim/compiler_hooks.h"
#include "shim/core_interface.h"
#include "shim/cublas_hooks.h"
#include "shim/driver_dispatch.h"
#include "shim/lifecycle.h"

namespace cudaguard {
namespace {

void* Wrap(const char* name, void* real) {
  if (void* hook = WrapDriver(name, real)) return hook;
  if (void* hook = WrapCublas(name, real)) return hook;
  if (void* hook = WrapCompiler(name, real)) return hook;
  if (absl::StartsWith(name, "cupti")) YieldCupti(real);
  return real;
}

}  // namespace

extern "C" const CoreInterface* cudaguard_core(const struct stat* initial_stderr,
                                               const char* const* hidden_environment) {
  static constexpr CoreInterface kInterface{Wrap, NoteDriverWanted, Finish};
  SetHiddenEnvironment(hidden_environment);
  SetInitialStderr(initial_stderr);
  GetOptions();  // A bad option stops the process here, before any GPU work.
  return &kInterface;
}

}  // namespace cudaguard
