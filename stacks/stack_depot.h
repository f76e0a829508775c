// Host call stacks, stored once as raw addresses and known by a small id. Thread-safe.
#pragma once

#include <cstdint>
#include <string>

#include "base/frame.h"

namespace cudaguard {

// The calling thread's stack. Cheap enough for every launch.
StackId CaptureStack();

// While one lasts, the stacks of PyTorch's autograd threads go on into that of the thread which
// made it. With several at once, which of them a piece of work is for cannot be told.
class BackwardScope {
 public:
  BackwardScope();
  ~BackwardScope();
  BackwardScope(const BackwardScope&) = delete;
  BackwardScope& operator=(const BackwardScope&) = delete;

 private:
  const StackId stack_;
};

struct CallSite {
  // From the program's innermost frame outward. Our frames and the CUDA runtime's are left out.
  Stack stack;
  // The runtime or library function that the program called, where the symbols tell.
  std::string api;

  std::string ApiOr(const char* hooked) const { return api.empty() ? hooked : api; }
};

// Slow: call it only to build a finding.
CallSite Symbolize(StackId id);

// Whether one of NVIDIA's libraries (IsNvidiaLibrary) has a frame in the stack. Reads no debug
// information, and is a lookup after the first call.
bool PassesThroughNvidiaLibrary(StackId id);

// Whether a module whose path contains `name` has a frame in the stack. The answer is kept under
// the name's address, so it needs static storage.
bool PassesThrough(StackId id, const char* name);

// `name` unchanged if it is not a mangled C++ name.
std::string Demangle(const std::string& name);

}  // namespace cudaguard
